"""The stages of a run on logs."""
