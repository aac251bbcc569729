"""The log formats. Each turns a file's records into conversations."""
