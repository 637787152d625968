"""RankingTML's constants that were chosen for accuracy. docs/constants.md says what each earns."""

# The loss.
SHARPNESS = 12.0  # What cosines are multiplied by in the softmax.
DOUBT = 1.0  # A match that gets less than this many even shares of the softmax is likely wrong, and fades.

# The descent.
WIDEST_COSINE = 0.1  # Rows whose mean cosine is higher are first spread out to this.
STEP = 0.4
FULL_STEP_WIDTH = 384  # Narrower maps have fewer directions to share a step, and take shorter ones.
DAMPING = 0.1  # Of the evening of a stream's gradient, in units of its mean squared singular value.
MOMENTUM = 0.7
RECENCY = 3.0  # The result is the mean of the steps, weighted by this power of their number.
FIT_RANK = 256  # Of what `fit` adds to the identity, on wide rows.

# The choices that held-out matches make.
CLEAR_GAIN = 3.0  # Standard errors: useless matches gain as much about once in a thousand trials.
LARGEST_GROUP = 0.25  # A group with more than this share of the rows supplies its own negatives.
SOFTNESS = 0.25  # Of a rank, in standard deviations of the cosines.
SHARES = (0.5, 1.0)  # Of what a stream has learned.
SOURCE_SHARES = (0.5, 0.9)  # Of the sources in the start, beside cosine.
SOURCE_EVIDENCE = 2.0  # The weight of a gain in log rank, as a log likelihood.
OVERGROWN = 0.5  # A group with more than this share of the rows owes its size to wrong or vague matches.
