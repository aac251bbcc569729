"""Random choices that depend on what is being chosen, and not on what was chosen before."""

import json
import random


def rng(*parts: str | int) -> random.Random:
    """A generator for one named decision. Arms that diverge elsewhere still make this one alike."""
    return random.Random(json.dumps(parts))
