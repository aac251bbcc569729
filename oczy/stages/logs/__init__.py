"""Internal. The stages of a run on logs, where they differ from the curriculum's."""
