"""The figures that the manual shows, under names for its readers."""

from bench import tables

# A label, the rival's name if the test's own is not for readers, and the test.
ROWS = [
    ("`MetricClassifier`, target labels alone", "", "five_labels_against_the_rival[few]"),
    ("… with unlabelled rows", "", "five_labels_against_the_rival[pool]"),
    ("… with a source", "", "five_labels_against_the_rival[source]"),
    ("… with both", "", "five_labels_against_the_rival[both]"),
    ("… with both, on two threads", "", "five_labels_on_two_threads[both]"),
    ("`MetricClassifier.predict`, 50 single rows", "", "one_row[37]"),
    ("`RDML`, 2,000 x 384", "logistic regression", "rdml_against_logistic[banking]"),
    ("`RDML`, 3,000 x 128", "scikit-learn's NCA", "rdml_against_nca"),
    ("`TML`, all pairs of 100 rows", "cvxpy's faster solver", "against_cvxpy[TML-CLARABEL]"),
    ("`ITML`, 128 features", "", "itml[d=128]"),
    ("`MetricKNN`, 128 features", "", "metric_knn_on_real_rows[letters 128]"),
    ("`RankingTML`, CoNaLa's matches", "", "ranking_against_whitening"),
    ("`OnlineTML`, 2 x 10⁶ pairs of 128 features", "", "default_rule"),
]
SPEEDUP = "times as fast as "


def ratio_in_words(figure, rival):
    value, unit = figure.value, figure.unit
    if unit.startswith(SPEEDUP):
        rival = rival or unit.removeprefix(SPEEDUP)
        value, unit = (value, SPEEDUP + rival) if value >= 1 else (1 / value, f"times as long as {rival}")
    return f"{float(f'{value:.2g}'):g} {unit}"


def keep(figures):
    """Keep the table, if this run has measured every row."""
    measured = {figure.name.removeprefix("test_"): figure for figure in figures}
    if all(test in measured for *_, test in ROWS):
        rows = [
            [label, f"{measured[test].seconds:.2g}", ratio_in_words(measured[test], rival)]
            for label, rival, test in ROWS
        ]
        tables.keep("speed", ["Work", "Seconds", "Ratio"], rows, "make bench")
