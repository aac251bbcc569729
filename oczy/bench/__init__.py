"""Internal. What the benchmarks ask and how they grade it. Like the curriculum, it lies outside the wall."""
