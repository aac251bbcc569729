"""Internal. The critic and its baselines: features, folds, training, and the saved form."""
