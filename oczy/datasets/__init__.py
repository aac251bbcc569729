"""Logged turns as they are stored: the text and labels in SQLite, and the vectors in shards."""
