"""The ranking's constants that were chosen for accuracy.

`python -m bench.accuracy ablations` measures what each earns.
"""

# The starts.
UNUSUAL_SIZE = 3.0  # A column this many times larger or smaller than the usual one may be in other units.
SOURCE_SHARES = (0.5, 0.9)  # Of the sources in the start, beside cosine.
SOURCE_EVIDENCE = 2.0  # The weight of a gain in log rank, as a log likelihood.
SOFTNESS = 0.5  # Of that rank, in standard deviations of the cosines.
RIDGE = 3.0  # Of whitening, in mean eigenvalues, unless the features per match are more.
BRIDGE_WHITENING = 3.0  # Times the share of the documents' variance that a rotation leaves unexplained.
BRIDGE_MEAN_LOSS = 1.0  # Likewise: how much of the documents' mean a bridge leaves out.

# The loss.
SHARPNESS = 12.0  # The most that cosines are multiplied by, where the map can spread both sides itself.
DOUBT = 10.0  # A match that gets less than this many even shares of the softmax is likely wrong, and fades.

# The descent.
STEP = 0.4
FULL_STEP_WIDTH = 384  # Narrower maps have fewer directions to share a step, and take shorter ones.
DAMPING = 0.1  # Of the evening of a thin gradient, in units of its mean squared singular value.
MOMENTUM = 0.7
RECENCY = 3.0  # The result is the mean of the steps, weighted by this power of their number.
FIT_RANK = 128  # Of what `fit` adds to the identity, on wide rows or for the queries alone.
REFIT_STEPS = 1.5  # All the matches bear this many times the steps that were best for a fold.

# The choices that held-out queries make.
TOPIC_SIZE = 20  # About so many queries that are alike are held out together.
BREADTH = 0.5  # What a match's log rank counts beside nDCG@10.
EXCUSED_LOSS = 0.1  # Of nDCG@10, as a share of the gain in both together.
CLEAR_GAIN = 2.0  # Standard errors, to leave the default. They fall to 1 as the queries reach 512.
CLEAR_SIGNAL = 3.0  # Standard errors above chance: useless matches pass about once in a thousand trials.

# A stream.
FIRST_STEPS = 32  # A stream with few matches gets more steps for each, up to this many.
CLOSING_STEPS = 64  # Those of a second descent, on the sample, which does not depend on the order.
