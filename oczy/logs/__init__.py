"""Internal. Imported chat logs: reading, storing and labelling them."""
