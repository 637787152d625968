"""The figures that the manual shows, under names for its readers."""

from bench import tables

# Each table's rows: a label, the yardstick's name if the test's own is not for readers, and the test.
ROWS = {
    "fits": [
        ("`RDML()`, 2,000 x 617 Isolet rows", "logistic regression", "rdml_against_logistic[isolet]"),
        ("`RDML()`, 2,000 x 384 Banking77 rows", "logistic regression", "rdml_against_logistic[banking]"),
        ("`TML()`, 370 of them and a source", "logistic regression", "transfer_against_logistic[TML]"),
        ("`STML()`, with 1,650 unlabelled more", "logistic regression", "transfer_against_logistic[STML]"),
        ("`RDML()`, 2,000 x 4,096", "at 768 features", "rdml_on_wider_rows"),
        ("`RDML()`, 20,000 x 768", "", "rdml_on_ten_times_the_rows"),
        ("`RDML()`, 3,000 x 128 letters", "scikit-learn's NCA", "rdml_against_nca"),
        ("`RDML`, all pairs of 100 wines, to 1e-4", "cvxpy's faster solver", "against_cvxpy[RDML-CLARABEL]"),
        ("`TML`, the same", "cvxpy's faster solver", "against_cvxpy[TML-CLARABEL]"),
        ("`TML()`, 100 letters and 6 sources", "", "default_tml"),
        ("`RTML()`, COIL, 1,440 x 1,024", "", "fit[coil-1024-4]"),
        ("`RTML()`, DeCAF6, 452 x 4,096", "", "fit[decaf6-2048-0.25]"),
        ("`ITML`, 11 features", "", "itml[d=11]"),
        ("`ITML`, 128 features", "", "itml[d=128]"),
        ("`MetricClassifier()`, 370 x 384", "its learner", "classifier_fit[few labels]"),
        ("`MetricClassifier()`, 20,000 x 64", "its learner", "classifier_fit[landmarks]"),
    ],
    "few": [
        ("`MetricClassifier()`, target labels alone", "", "five_labels_against_the_rival[few]"),
        ("With unlabelled rows", "", "five_labels_against_the_rival[pool]"),
        ("With a source", "", "five_labels_against_the_rival[source]"),
        ("With both", "", "five_labels_against_the_rival[both]"),
        ("With both, on two threads", "", "five_labels_on_two_threads[both]"),
        ("`RankingTML()`, CoNaLa's matches", "", "ranking_against_whitening"),
        ("The same, on two threads", "", "ranking_on_two_threads"),
        ("`MetricClassifier.predict`, 50 single rows, 37 classes", "", "one_row[37]"),
        ("The same, 500 classes", "", "one_row[500]"),
        ("The same, 10,000 classes", "", "one_row[10000]"),
    ],
    "queries": [
        ("`MetricKNN()`, 3 features", "", "metric_knn[3]"),
        ("11 features, wines", "", "metric_knn_on_real_rows[wine]"),
        ("128 features, letters", "", "metric_knn_on_real_rows[letters 128]"),
        ("768 features", "", "metric_knn[768]"),
        ("4,096 features", "", "metric_knn[4096]"),
        ("Sparse TF-IDF of words", "", "metric_knn_on_sparse_text[word-lengths0]"),
        ("`local_scaling_graph`, 20,000 x 128", "", "local_scaling_graph"),
        ("`MetricClassifier`, 4,000 queries on 3,000 x 128", "", "classifier_predict[3,000 rows]"),
    ],
    "passes": [
        ("`pair_hinge_loss`, 8,000 x 128, as 2 n² d flops", "", "all_pairs[128-0.85]"),
        ("The same, 11 features", "", "all_pairs[11-0.5]"),
        ("The same, 128 features in float32", "", "all_pairs_in_float32"),
        ("`OnlineTML()`, 2 x 10⁶ pairs, half similar, d = 128, as 2 d² flops each", "", "default_rule"),
        ("The same, in float32, on random pairs", "", "default_rule_in_float32"),
        ("`OnlineTML(batch_size=1)`, 11 features", "the rule in NumPy", "exact_rule_on_wine_d11"),
        ("The same, 128 features", "the rule in NumPy", "exact_rule_on_isolet_d128"),
        ("`RankingTML`'s softmax, 8,000 x 128", "float32 gemm of equal flops", "softmax_pass"),
        ("Its stream, 100,000 pairs, d = 384", "", "streamed_pair"),
        ("Its stream, 30,000 pairs, d = 3,072", "", "wide_stream"),
    ],
    "threads": [
        ("`RDML()`, 5,000 x 1,024", "", "fit_on_two_threads[RDML-5000-1024]"),
        ("`TML()`, 5,000 x 768", "", "fit_on_two_threads[TML-5000-768]"),
        ("`STML()`, 10,000 x 384", "", "fit_on_two_threads[STML-10000-384]"),
        ("`MultiTaskMetric()`, 4,000 x 384", "", "fit_on_two_threads[MultiTaskMetric-4000-384]"),
        ("`RTML()`, 10,000 x 768", "", "fit_on_two_threads[RTML-10000-768]"),
        ("`OnlineTML()`, 2 x 10⁶ pairs, d = 128", "", "fit_on_two_threads[OnlineTML-2000-128]"),
        ("Two Dask workers, a solver's pass, 20,000 x 128", "", "solver_pass_on_two_workers"),
        ("The same, a whole `pair_hinge_loss`", "", "pair_hinge_loss_on_two_workers"),
        ("The same, a neighbour search", "", "neighbor_search_on_two_workers"),
    ],
    "memory": [
        ("`MetricClassifier()`, 100,000 x 64", "", "classifier_memory[many rows]: MB above the data"),
        ("The same, 30,000 rows of 10,000 classes", "", "classifier_memory[many classes]: MB above the data"),
        ("`OnlineTML()`, d = 4,096", "", "memory_of_a_wide_stream: MB above the data"),
        (
            "`SearchAdapter()`, 100,000 matches among 10⁶ x 384",
            "",
            "adapter_on_a_memory_map: MB above the data",
        ),
        ("`RankingTML`'s stream, d = 3,072", "", "memory_of_a_stream[3072-lengths0]: MB above the data"),
    ],
}
SPEEDUP = "times as fast as "


def cells(figure, yardstick):
    """The time, the ratio in words, and the goal if it is missed."""
    value, goal, unit = figure.value, figure.goal, figure.unit
    if unit.startswith(SPEEDUP):
        rival = yardstick or unit.removeprefix(SPEEDUP)
        unit = SPEEDUP + rival
        if value < 1:
            value, goal, unit = 1 / value, goal and 1 / goal, f"times as long as {rival}"
    elif unit.startswith("eigh"):
        unit = unit.replace("eigh calls at d=", "eigendecompositions of order ")
    return [f"{figure.seconds:.2g}", f"{value:.3g} {unit}", f"{goal:.2g}" if figure.missed else ""]


def keep(figures):
    """Keep each table of which this run has measured every row."""
    measured = {figure.name.removeprefix("test_"): figure for figure in figures}
    for name, wanted in ROWS.items():
        found = [(label, measured[test], yardstick) for label, yardstick, test in wanted if test in measured]
        if name == "memory":
            header, rows = (
                ["Fit", "Peak MB above the data"],
                [[label, f"{f.value:.0f}"] for label, f, _ in found],
            )
        else:
            header, rows = (
                ["Work", "Seconds", "Ratio", "Missed goal"],
                [[w, *cells(*own)] for w, *own in found],
            )
        if len(rows) == len(wanted):
            tables.keep(f"speed-{name}", header, rows, "make bench")
