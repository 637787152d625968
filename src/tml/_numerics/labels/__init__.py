"""Samples and folds of labelled rows, and labels spread over a graph."""
