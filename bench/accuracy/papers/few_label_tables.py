"""Zhang and Yeung's tables and curves, as generators like those of `comparisons`."""

from itertools import product

import numpy as np

from bench.accuracy import few_labels
from bench.accuracy.few_label_trials import title
from bench.accuracy.papers import published
from bench.accuracy.papers.cells import Cell, variant
from bench.accuracy.papers.markdown import beside
from bench.accuracy.papers.plots import plot_learning_curves
from bench.accuracy.papers.zhang_yeung import (
    DEFAULT,
    default_form,
    place,
    published_form,
    task_correlations,
    task_names,
)

SUITES = {"wine": "Wine", "letters": "Letters", "usps": "USPS"}
SHARES = (0.05, 0.1, 0.15, 0.2)
RIVALS = ("ITML", "RDML", "L-DML")
# Other ways to fill the paper's gaps.
READINGS = {
    "RDML": "RDML",
    "TML": "TML",
    '`prior_count="printed"`': variant("TML", prior_count="printed"),
    "`scale=None`": variant("TML", scale=None),
}
PRIOR_VALUES = (0.01, 0.1, 1, 10, 100)


class Trials:
    """Each method on each task of the suites, at each share and split."""

    def __init__(self, options, suites, shares, methods, measure=published_form):
        first = slice(1 if options.quick else None)
        self.shares, self.methods, self.splits = shares[first], methods, range(options.splits)
        self.tasks = {suite: task_names(suite)[first] for suite in options.chosen_suites(suites)}
        self.cells = {
            (suite, method): [
                Cell(measure, suite, place(target, share), method, split)
                for target, share, split in product(range(len(names)), self.shares, self.splits)
            ]
            for suite, names in self.tasks.items()
            for method in methods
        }

    def wanted(self):
        return [cell for own in self.cells.values() for cell in own]

    def scores(self, results, suite, method, name="accuracy"):
        """By task, share and split."""
        values = [results[cell][name] for cell in self.cells[suite, method]]
        return np.reshape(values, (-1, len(self.shares), len(self.splits)))

    def plot(self, results, methods, name, path):
        panels = {
            f"{SUITES[suite]} {task}": {m: self.scores(results, suite, m, name)[target] for m in methods}
            for suite, names in self.tasks.items()
            for target, task in enumerate(names)
        }
        plot_learning_curves(panels, self.shares, path)
        return f"\n![Accuracy by task]({path.name})\n"


def paired_gain(ours, theirs):
    """The mean difference, and its standard error over the splits, which are the last axis."""
    gains = (ours - theirs).reshape(-1, ours.shape[-1]).mean(axis=0)
    return gains.mean(), gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.inf


def transfer(options):
    """Figures 1, 4 and 5: TML against its three rivals."""
    methods = options.chosen_methods(["Euclidean", *RIVALS, "TML", DEFAULT])
    trials = Trials(options, SUITES, SHARES, methods)
    results = yield trials.wanted()
    rows, gains = [], []
    for suite in trials.tasks:
        scores = {method: trials.scores(results, suite, method) for method in methods}
        for index, share in enumerate(trials.shares):
            rows.append([title(suite, share), *(f"{own[:, index].mean():.1f}" for own in scores.values())])
        if set(scores) >= {"TML", *RIVALS}:
            found = {rival: paired_gain(scores["TML"], scores[rival]) for rival in RIVALS}
            gains.append([SUITES[suite], *(f"{gain:+.2f} ± {error:.2f}" for gain, error in found.values())])
            for rival, (gain, error) in found.items():
                least = 2 * error if (suite, rival) == ("usps", "RDML") else -2 * error
                options.require(gain >= least, f"TML against {rival} on {suite}: {gain:+.2f} ± {error:.2f}")
    text = [options.table("published-transfer", ["Labelled", *methods], rows)]
    if gains:
        text.append(options.table("published-gains", ["TML's gain over", *RIVALS], gains))
        text.append(trials.plot(results, [*RIVALS, "TML"], "accuracy", options.folder / "tml-curves.png"))
    return "\n".join(text)


def semi_supervised(options):
    """Figures 6 to 11: STML against TML, on the unlabelled training rows and on the test rows."""
    trials = Trials(options, SUITES, SHARES, options.chosen_methods(["TML", "STML"]))
    results = yield trials.wanted()
    columns = list(product(("unlabelled", "test"), trials.methods))
    rows = [
        [SUITES[suite], *(f"{trials.scores(results, suite, m, name).mean():.1f}" for name, m in columns)]
        for suite in trials.tasks
    ]
    header = ["Mean over the shares", *(f"{method}, {name}" for name, method in columns)]
    return options.table("published-semi", header, rows) + "".join(
        trials.plot(results, trials.methods, name, options.folder / f"stml-{name}.png")
        for name in ("unlabelled", "test")
    )


def readings(options):
    """What our readings of the paper's gaps earn, also where the sources share no row with the target."""
    methods = list(READINGS.values()) if options.chosen_methods(["TML"]) else []
    trials = Trials(options, ["letters", "usps", "usps-apart"], SHARES[:1], methods)
    results = yield trials.wanted()
    rows = [
        [title(suite, SHARES[0]), *(f"{trials.scores(results, suite, m).mean():.2f}" for m in methods)]
        for suite in trials.tasks
    ]
    return options.table("published-readings", ["Labelled", *READINGS], rows)


def correlations(options):
    """Section 6.1.1: each wine's correlation with the other, and with an outlier task."""
    forms = {"As published": "TML", "`scale=None`": variant("TML", scale=None)}
    methods = list(forms.values()) if options.chosen_methods(["TML"]) else []
    trials = Trials(options, ["wine"], SHARES, methods, task_correlations)
    results = yield trials.wanted()
    columns = list(product(("related", "xor"), enumerate(trials.tasks["wine"])))

    def entry(method, source, target, wine):
        found = trials.scores(results, "wine", method, source)[target].mean()
        return beside(found, published.CORRELATIONS[wine][source], ".2f")

    rows = [[form, *(entry(m, source, *task) for source, task in columns)] for form, m in forms.items()]
    header = [f"{wine.capitalize()}, with {'XOR' if s == 'xor' else 'the other'}" for s, (_, wine) in columns]
    return options.table("published-correlations", ["Form", *header], rows)


def prior(options):
    """Figures 3, 12 and 13: wine with a fifth of its labels, as each parameter of the Gamma prior varies."""
    varied = list(product(options.chosen_methods(["TML", "STML"]), ("prior_shape", "prior_rate")))
    methods = {key: [variant(key[0], **{key[1]: value}) for value in PRIOR_VALUES] for key in varied}
    trials = Trials(options, ["wine"], SHARES[-1:], [m for own in methods.values() for m in own])
    results = yield trials.wanted()
    rows = [
        [f"{learner}, `{name}`", *(f"{trials.scores(results, 'wine', m).mean():.1f}" for m in own)]
        for (learner, name), own in methods.items()
    ]
    return options.table("published-prior", ["Wine 20%", *map(str, PRIOR_VALUES)], rows)


def defaults(options):
    """ITML and L-DML beside the default learners of bench.accuracy.few_labels."""
    shares = (
        few_labels.EVERY_SHARE if options.every_share else few_labels.HEADLINE[: 1 if options.quick else None]
    )
    shares = [(suite, share) for suite, share in shares if options.chosen_suites([suite])]
    methods = options.chosen_methods(["ITML", "L-DML", "TML"])
    results = yield [
        Cell(default_form, suite, str(share), method, split)
        for suite, share in shares
        for method in methods
        for split in range(options.splits)
    ]
    scores = {}
    for cell, result in results.items():
        for name in [name for name in result if name != "cell"]:
            row = title(cell.suite, float(cell.task))
            scores.setdefault(row, {}).setdefault(name, []).append(result[name])
    rows = [[row, *(f"{np.mean(v):.1f}" for v in columns.values())] for row, columns in scores.items()]
    return options.table("few-labels-baselines", ["Labelled", *next(iter(scores.values()))], rows)
