"""The stages of `oczy scan`, which need neither a trained critic nor the chat model."""
