"""The bundled reader, which says what a user's message is, and the judge of preference pairs.

Each is a pretrained cross-encoder with a small adapter from data/reader, which `make reader` trains.
"""

REPLIES, PAIRS = "reader/replies.safetensors", "reader/pairs.safetensors"  # within data/
