"""Holds an answer to a JSON schema, byte by byte.

llama.cpp's own matcher ends the process on an error, unrolls repeats and puts no bound on an ambiguous
grammar's work, so it cannot be given a client's schema.
"""
