"""Compiled loops. They trust their callers to have checked values and indices."""
