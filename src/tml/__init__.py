"""Transfer metric learning for nearest-neighbour classification and retrieval."""
