"""Thin scikit-learn classes: each validates, calls a solver and stores the result."""
