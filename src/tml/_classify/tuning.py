"""Every constant of the classifier's defaults that was chosen for accuracy.

`python -m bench.accuracy ablations` measures what each earns, and docs/constants.md has the result.
"""

# Kernel ridge regression, on rows with a mean squared distance of 1.
FALLOFF = 2.0
RIDGES = (0.1, 3.0)  # Of the sharp and of the smooth rule.

# The log-normal prior of the rules' weights, which is the same for each rule.
PRIOR_DEVIATION = 1.0  # In log weight.
CLASS_SHARE_POWER = 0.5  # Its mean and its deviation. The kernel rules hold some of the classes' shares.

BENEFIT_OF_DOUBT = 5.0  # Held-out log-likelihood that source rows may cost, and still be references.

KERNEL_FAMILIARITY = 0.5  # The weight of the best kernel score beside the distance to the nearest row.
