"""The stream rule's constants that were chosen for accuracy.

`python -m bench.accuracy ablations` measures what each earns.
"""

# The scatters.
ALWAYS_COUNTED = 16  # One dissimilar pair in so many counts wherever it lies. Else only wrong labels might.
LONGEST_PAIR = 4.0  # A pair counts as no longer than this squared distance, or outliers would swamp them.

# Their ridge, as a share of the mean eigenvalue, is the floor plus a multiple of the features per pair.
SHRINKAGE_FLOOR = 0.05  # It stays, because a long stream often repeats the same points.
SHRINKAGE = 0.4

# The mixture of the learned metric and the fixed ones.
EXPECTED_SHARE = 0.9  # Of the learned one, before any pair is held out.
FIXED_SHARE = 0.1  # What the fixed ones always keep.
FARTHEST_PROBE = 4.0  # Distances are capped, so that one outlying pair cannot decide the weights.
SURPRISE = 5.0  # Weights stay at the prior until the test statistic against it passes this level.
