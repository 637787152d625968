"""Every constant of the pair learners' defaults that was chosen for accuracy.

`python -m bench.accuracy ablations` measures what each earns.
"""

PAIR_NEIGHBORS = 10  # Of a row's own class, and of the others.

# The paper's two terms. They harm when large, so "auto" is small.
TRANSFER_STRENGTH = 0.1  # λ2 T, if the held-out rows trust the sources alone.
MANIFOLD_STRENGTH = 0.01  # The graph term, for a metric like the identity.

# Held-out rows.
RIDGES = (0.15, 0.025, 0.004)  # In a task's `ridge_unit`, falling, so that each fit starts from the last.
RANDOM_PAIRS = True  # Try them where neighbours do worse than no learning.
PLAIN_SHARES = (0.25, 0.5, 0.75)  # Of plain distance, in the blends on which the kinds of pairs are compared.

# The subspace of wide rows has a direction for each class, within these bounds.
FEWEST_DIRECTIONS, MOST_DIRECTIONS = 64, 512

# The blend's log-normal prior.
BLEND_RATIO = 3.5  # Of the sources' weight to that of the target's own metric, and of that to the identity's.
BLEND_DEVIATION = 1.0  # In log weight.
TELLING_RELEVANCE = 3.0  # A source starts with little weight unless its relevance is this many times chance.
UNTESTED_IDENTITY = 0.5  # Its share beside the sources where nothing can be held out.
ISOTROPIC_SHARE = 0.05  # Keeps a metric that barely sees the target's pairs from being scaled up.

# Self-training.
LABEL_STEPS = 30  # Along the graph.
CLASS_MEANS_STEPS = 5
EVEN_SHARE = 0.5  # A few labels give noisy class shares, so those are taken this far toward equal.
CLASS_MEANS_WEIGHT = 0.5  # Against 1 for the spread labels.
BALANCE_LIMIT = 0.6  # On the logarithm of a class's factor.
REFIT_SHARE = 0.3  # Guessed labels cannot be cross-validated, since they favour the metric that made them.
