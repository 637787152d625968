"""The convex problem of the pair learners, and the ways to solve it."""
