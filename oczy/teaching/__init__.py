"""From a dataset's corrections to a better assistant: as notes in a served memory, or as a curriculum."""
