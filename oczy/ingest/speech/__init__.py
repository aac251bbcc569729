"""Who said what: messages in any dialect, without reasoning or injected text."""
