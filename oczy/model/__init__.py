"""Internal. The model layer: from a name to a GGUF file, and from prompts to answers and states."""
