"""Results as people get them: HTML pages, terminal summaries, and files of scores and pairs."""
