"""Learning from a stream of pairs. A state is a dict of plain values that is replaced, never changed."""
