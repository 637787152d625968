"""Both papers' comparisons, rebuilt by `python -m bench.accuracy papers`."""
