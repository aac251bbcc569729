"""The llama.cpp back end: from a model's name to a GGUF file, and from prompts to answers and states."""
