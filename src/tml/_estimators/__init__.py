"""The public classes, one in each file. Pickles name these modules, so they do not move."""
