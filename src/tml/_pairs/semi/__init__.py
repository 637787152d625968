"""STML: what the unlabelled rows of the target add."""
