"""The stages of `oczy bench`, one for each benchmark."""
