"""RTML's constants that were chosen for accuracy.

`python -m bench.accuracy ablations` measures what each earns.
"""

# The metric.
SUBSPACE = 200  # Principal directions to work in.
RANK = 100
DENOISE_WEIGHT = 0.15
# Shares of the weight that would just remove a direction with no variance between classes.
WITHIN_SHARES = (0.57, 1.05)
ROUNDS = 10
EIGENVALUE_FLOOR = 1e-4  # No direction is dropped outright, or unit-length rows could fall onto a few points.

# The labellers.
NEIGHBORS = 10
CLASS_TO_NEIGHBORHOOD = 4  # A neighbourhood must lie well inside a class.
CLOSENESS_POWER = 6
PLAIN_VOTES = 0.25  # The weight of votes in plain distance, which no wrong pseudo-label affects.
RIDGE = 0.3  # Of the covariance within classes, in units of its mean variance.
UNSHIFTED_TRUST = 0.7  # The most that a row follows its target neighbours, where there is no shift.

# The classes' shares.
EVENNESS = 0.7  # The power of the source's shares that is divided out under a full shift.
BALANCE_RATE = 1.5  # The bound on the log of a class's factor, for each unit of the labellers' disagreement,
MOST_BALANCE = 1.0  # and its ceiling.

# The safeguards.
SEPARATION_POWER = 2  # Chance alone separates small domains a little, so low values count for less.
VALIDATION_NEIGHBORS = 3
CLEAR_EVIDENCE = 3.0  # In standard errors.
VOTERS_PER_SAMPLE = 5  # Times `max_samples`: the known rows that vote last, where there is no shift.
