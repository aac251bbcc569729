"""`oczy serve`: OpenAI's chat API over HTTP, in front of the assistant."""
