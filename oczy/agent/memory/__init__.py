"""What an agent keeps of corrections: one store, and rival ways to find a fact in it."""
