"""Exact nearest neighbours, and their graph."""
