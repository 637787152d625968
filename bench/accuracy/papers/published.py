"""Figures from the two papers.

Those of Ding and Fu, "Robust Transfer Metric Learning for Image Classification" (2017), come first. Each is
the best over a search of parameters, scored on the target's labels.
"""

_METHODS = ("PCA", "ITML", "GFK", "JDA", "TCA", "CDML", "mSDA", "RTML")


def _named(columns, rows):
    return {key: dict(zip(columns, figures, strict=True)) for key, figures in rows.items()}


# Table III, and the last column of Table V.
ACCURACY = _named(
    _METHODS,
    {
        ("surf", "caltech → webcam"): (33.9, 43.3, 40.7, 41.7, 30.5, 35.6, 33.6, 43.5),
        ("surf", "caltech → dslr"): (35.2, 42.4, 38.9, 45.2, 35.7, 42.5, 38.3, 45.5),
        ("surf", "caltech → amazon"): (36.9, 46.2, 41.1, 44.8, 39.0, 47.7, 38.8, 49.7),
        ("surf", "amazon → caltech"): (35.6, 35.3, 40.3, 39.4, 39.1, 40.7, 31.3, 42.7),
        ("surf", "amazon → webcam"): (34.4, 38.6, 39.0, 37.8, 35.3, 37.3, 35.5, 43.4),
        ("surf", "amazon → dslr"): (34.9, 37.6, 36.2, 39.5, 34.4, 35.3, 29.7, 43.3),
        ("surf", "webcam → caltech"): (27.3, 32.3, 30.7, 31.2, 29.9, 31.6, 30.4, 36.9),
        ("surf", "webcam → amazon"): (31.3, 33.4, 29.8, 32.8, 28.8, 32.4, 32.1, 37.5),
        ("surf", "webcam → dslr"): (70.7, 80.3, 80.9, 89.2, 86.0, 77.9, 56.6, 91.7),
        ("surf", "dslr → caltech"): (31.7, 32.4, 31.5, 31.6, 32.1, 32.2, 31.4, 37.0),
        ("surf", "dslr → amazon"): (33.6, 38.0, 33.2, 33.1, 31.4, 29.4, 33.6, 36.3),
        ("surf", "dslr → webcam"): (83.2, 83.6, 79.4, 89.5, 86.4, 79.4, 68.6, 90.5),
        ("decaf6", "webcam → dslr"): (98.7, 98.8, 98.8, 100.0, 98.2, 99.4, 99.5, 100.0),
        ("decaf6", "dslr → webcam"): (89.1, 90.2, 91.3, 98.9, 89.2, 95.1, 97.9, 98.6),
    },
) | {
    ("digits", "usps → mnist"): {"RTML": 61.82},
    ("coil", "coil1 → coil2"): {"RTML": 91.23},
    ("msrc-voc", "msrc → voc"): {"RTML": 38.63},
}

# Table V.
ABLATIONS = _named(
    ("no rank limit", "no class terms", "no denoising", "whole"),
    {
        ("coil", "coil1 → coil2"): (90.87, 80.87, 89.23, 91.23),
        ("digits", "usps → mnist"): (60.16, 48.36, 59.96, 61.82),
        ("msrc-voc", "msrc → voc"): (37.87, 36.23, 37.03, 38.63),
        ("surf", "caltech → webcam"): (42.7, 40.7, 43.2, 43.5),
        ("surf", "webcam → amazon"): (36.6, 30.8, 36.2, 37.5),
    },
)

# Table VI, on the authors' machine.
SECONDS = _named(
    _METHODS,
    {
        ("digits", "usps → mnist"): (1.26, 1.65, 1.73, 38.66, 1.46, 5.21, 3.43, 40.22),
        ("coil", "coil1 → coil2"): (1.72, 3.27, 3.43, 41.09, 2.43, 8.28, 5.02, 51.27),
    },
)

# Zhang and Yeung, "Transfer Metric Learning with Semi-Supervised Extension" (2012), section 6.1.1.
CORRELATIONS = {"red": {"related": 0.5623, "xor": -0.0438}, "white": {"related": 0.6217, "xor": -0.0531}}
