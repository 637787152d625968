"""From an embedding to an answer: references, votes and thresholds."""
