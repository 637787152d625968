"""The constants, chosen for accuracy, that all families share.

`python -m bench.accuracy ablations` measures what each earns.
"""

# Columns are half standardised, before any evidence, when the widest range is this many medians.
UNEVEN_RANGES = 8.0
UNIT_EVIDENCE = 2.0  # The weight of the held-out likelihood against that, per root of the number of rows.
LIKELIHOOD_FLOOR = 0.02  # A class this unlikely counts as a miss, so that one wrong label cannot decide.

EDGE_SHARPNESS = 3.0  # Of a graph that labels spread over.

# A row is out of distribution (OOD) if so small a share of the labelled rows lies as far from the others.
OOD_P_VALUE = 0.15
OOD_SMOOTHING = 0.5  # The weight of a row's neighbours in that.

# In upper quartiles of the rows' distances from the centre. Real tables with long tails reach about 8.
FAR_ROW = 10.0
FAR_VALUE_REACH = 0.5  # The classifier pulls their values in to so many ranges beyond their column's others.

COPY_GAP = 2.47  # Near copies are this many times closer to each other than to any other row,
COPY_CLOSENESS = 4.9  # and than rows are on average.
DOMINANT_RANGE = 50.0  # Copies are sought on standardised columns if the widest range is this many medians.
