"""A writer on an OpenAI-compatible server: the way to reach it, batches of calls, and the back end."""
