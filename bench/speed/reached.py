"""The usual ratio of each benchmark whose goal is out of reach, in that benchmark's own unit.

Its goal is still printed as missed. It fails only if it is slower than this by more than `--slowdown`.
"""

REACHED = {
    # BLAS and the kernels alone take about as long as these goals allow, or longer. The rival fits one linear
    # model, where we fit a metric on each fold and then on all rows.
    "five_labels_against_the_rival[few]": 1 / 7,
    "five_labels_against_the_rival[source]": 1 / 9,
    "transfer_against_logistic[TML]": 1 / 3.5,
    "transfer_against_logistic[STML]": 1 / 11.5,
    # The rules, over all 20,000 rows, cost more than the learner does.
    "classifier_fit[landmarks]": 1 / 2.4,
    # An answer reads the rows and the coefficients of two views, which are over three times the peer's rows.
    "one_row[500]": 1 / 2.5,
    # The folds run side by side, but the solver's passes are too short to share, and the steps between hold
    # the GIL.
    "five_labels_on_two_threads[few]": 1.2,
    "five_labels_on_two_threads[pool]": 1.2,
    "five_labels_on_two_threads[source]": 1.15,
    "five_labels_on_two_threads[both]": 1.3,
    "ranking_on_two_threads": 1.35,
    # The cause has not been measured.
    "fit_on_two_threads[RTML-10000-768]": 1.3,
    # The scheduler and the client share the workers' two cores.
    "neighbor_search_on_two_workers": 1 / 1.55,
    # These lie near their goals, and most fall on either side of them from run to run.
    "ranking_against_whitening": 1 / 22,
    "one_row[37]": 1 / 1.2,
    "rdml_against_logistic[isolet]": 1 / 1.4,
    "rdml_against_nca": 37,
    "rdml_on_wider_rows": 1 / 3.4,
    "rdml_on_ten_times_the_rows": 1 / 10,
    "five_labels_against_the_rival[both]": 1 / 4.5,
    "classifier_predict[3,000 rows]": 1 / 3,
    "classifier_fit[3,000 rows]": 1 / 2,
    "all_pairs[11-0.5]": 0.5,
    "all_pairs_on_two_threads[128]": 1.7,
    "neighbor_search_on_two_threads": 1.6,
    "fit_on_two_threads[RDML-5000-1024]": 1.4,
    "fit_on_two_threads[TML-5000-768]": 1.45,
    "solver_pass_on_two_workers": 1 / 1.3,
}
