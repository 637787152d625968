"""Matrices, their factors, coordinates, and statistics of rows."""
