"""Every constant of the classifier's defaults that was chosen for accuracy.

`python -m bench.accuracy ablations` measures what each earns.
"""

# The spaces. A row's distance from the centre is divided by at most this power of itself.
LEARNED_FLATTENING, PLAIN_FLATTENING = 0.5, 0.99

# Kernel ridge regression, on rows with a mean squared distance of 1.
FALLOFF = 0.5
ROWS_FOR_DETAIL = 16.0  # The falloff grows as the root of 1 + labels a class / this.
LEARNED_FALLOFF = 1.2  # The least in the learned space,
LEARNED_RIDGE = 3.0  # where the ridge is so many times the plain one.
SWAY_RESTORED = 0.7  # Of a held-out row's effect on the mean score of its class.
RARE_CLASS_GAIN = 0.4  # A class's scores are divided by this power of its share.
USUAL_RIDGE, RIDGE_DEVIATION = 0.3, 1.0  # Its log-normal prior.

# Sources.
CORRELATION = 0.95  # The most between a trusted source and the target.
TRUST_LOG_ODDS = 1.25  # That a source's classes mean what the target's do, before any label is seen.
SOURCE_LIFTS = (0.25, 1.0)  # How far such a source's rule may raise the right class, in deviations.
SOURCE_CENTROID_ROWS = 5.0  # A source's mean of a class counts as so many target rows,
SOURCE_SHARE_ROWS = 10.0  # and its class shares as so many rows of each class.

# The log-normal prior of the rules' weights.
RULE_SHARES = (1.0, 0.2, 0.1, 1.0)  # In the order of `rules.NAMES`.
PLAIN_WITH_SOURCES = 2.0  # Times the last, where source rows are references: the metric has overfitted those.
RULE_DEVIATIONS = (0.7, 0.7, 1.5, 0.7)
SHARPNESS, SHARPNESS_DEVIATION = 1.3, 1.0  # The sum of the weights, for scores with a deviation of 1.
PRIOR_SQUARES = 0.2  # Added to the sum of squares from which the deviation of a rule's scores is found.
CLASS_SHARE_POWER = 0.6  # Its mean and its deviation. The kernel rules hold some of the classes' shares.
RARE_CLASS_WEIGHT = 0.5  # A held-out row's weight is divided by this power of its class's share.

# Unlabelled rows.
SEED_SHARPNESS = 1.6  # As SHARPNESS.
SMOOTHING = 0.85  # How far a row follows its neighbours.
AGREEMENT_POWER = 3.0  # The learner's class shares count by this power of its agreement with the rules.
AGREEMENT_ROWS = 4.0  # As a measure of accuracy, agreement between rules counts as so many held-out labels.

COVERAGE_SHARPNESS = 2.0  # `suggest_rows` takes exp(-this · squared distance) for how well a row is covered.
KERNEL_FAMILIARITY = 0.5  # The weight of the best kernel score beside the distance to the nearest row.
