"""The interfaces to a language model, the cache of its calls, and the choice of back end."""

import os

# OpenMP reads this when llama.cpp loads it. By default, a thread that waits for another spins for so long
# that one more busy process on the cores costs far more than its share.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
