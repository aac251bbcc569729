"""Internal. The side of the wall that a deployed assistant has. Nothing here imports the curriculum."""
