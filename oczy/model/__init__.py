"""The interfaces to a language model, the cache of its calls, and the choice of back end."""

import os
import sys

# OpenMP reads these when llama.cpp loads it. By default, a thread that waits for another spins for so long
# that one more busy process on the cores costs far more than its share. But once torch and llama.cpp each
# have threads, GNU's spins so briefly that most steps wake a sleeping one, unless the policy is active.
if sys.platform == "linux" and not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
    os.environ.update(GOMP_SPINCOUNT="1000", OMP_WAIT_POLICY="ACTIVE")
    os.environ.setdefault("KMP_BLOCKTIME", "200")  # LLVM's default, which that policy would make endless
