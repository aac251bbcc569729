"""The side of the wall that knows the answers: lessons, graders, the simulated user, and the arms."""
