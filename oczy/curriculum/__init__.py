"""Internal. The side of the wall that knows the answers: lessons, the grader and the simulated user."""
