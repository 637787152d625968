"""The hinge loss over pairs of labelled rows."""
