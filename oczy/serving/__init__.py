"""Internal. `oczy serve`: a run's critic and an agent for each user, behind OpenAI's chat API."""
