"""What every layer shares: settings, errors, progress messages, and the handling of words and text."""

__version__ = "0.1.0"
