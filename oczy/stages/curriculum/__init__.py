"""The stages of a run on a curriculum."""
