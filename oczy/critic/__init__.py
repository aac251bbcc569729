"""The critic, the reply reader and their baselines: training them, and applying them to turns."""
