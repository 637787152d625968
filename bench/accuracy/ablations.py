"""What each tuned constant earns: every setting and hard case again, with that one constant neutralised.

A constant stays if it raises some setting's mean by 0.3 points without costing another setting as much, or if
some hard case loses 2 points without it.

A family's module gives `tuning`, the library's module of constants; `NEUTRAL`, each constant's neutral or
rival value; and `SETTINGS` and `HARD_CASES`, functions that return a score in percent. Finished cells are
kept in bench/results, so a run resumes; `--fresh` computes them again.
"""

import argparse
import warnings
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

from bench import tables
from bench.accuracy.papers.cells import Cell, run
from tml._numerics import tuning as shared_tuning

FAMILIES = ("pairs", "rtml", "streams", "ranking", "classifier")
RESULTS = Path(__file__).parents[1] / "results" / "ablations"
LEAST_GAIN, LEAST_NEED = 0.3, 2.0
DEFAULTS = "defaults"
# These fail the gate on these cases, and stay for the reason given.
KEPT = {
    "MANIFOLD_STRENGTH": "It is the paper's term",
    "BLEND_RATIO": "It earns 0.3 under a paper's protocol, and costs only outside those",
    "EIGENVALUE_FLOOR": "`rank_weight=0` promises full rank",
    "TOPIC_SIZE": "Queries on new topics must not lose to cosine. Familiar ones pay for that",
    "CLEAR_GAIN": "Without it, a fluke among 50 queries can leave a search 2 points below cosine",
    "ALWAYS_COUNTED": "Saved streams go on exactly",
    "LEARNED_FLATTENING": "It earns 0.4 at two labels a class on other embeddings",
    "PRIOR_SQUARES": "The scores of two rows have no deviation",
    "SEED_SHARPNESS": "Scores need some sharpness, and no value is neutral",
}


def family_of(name):
    return import_module(f"bench.accuracy.{name}_cases")


def home_of(constant, family):
    return family.tuning if hasattr(family.tuning, constant) else shared_tuning


@contextmanager
def watching(*modules):
    """Gives the set of the modules' constants that are read meanwhile."""
    read = set()

    class Watched(ModuleType):
        def __getattribute__(self, name):
            if name.isupper():
                read.add(name)
            return super().__getattribute__(name)

    for module in modules:
        module.__class__ = Watched
    try:
        yield read
    finally:
        for module in modules:
            module.__class__ = ModuleType


def measure(name, case, constant, split, quick):
    family = family_of(name)
    score = (family.SETTINGS | family.HARD_CASES)[case]
    with warnings.catch_warnings(action="ignore"):  # Of far rows, and of fits that fall back.
        if constant == DEFAULTS:
            with watching(family.tuning, shared_tuning) as read:
                return {"score": float(score()), "read": sorted(read)}
        with patch.object(home_of(constant, family), constant, family.NEUTRAL[constant]):
            return {"score": float(score())}


def earns_its_place(setting_gains, hard_case_gains):
    best, worst = max(setting_gains, default=0), min(setting_gains, default=0)
    return (best >= LEAST_GAIN and best + worst > 0) or max(hard_case_gains, default=0) >= LEAST_NEED


def extreme(gains, sign):
    """The largest gain, or for a `sign` of -1 the largest loss, with its case."""
    case = max(gains, key=lambda case: sign * gains[case], default=None)
    return f"{gains[case]:+.1f} {case}" if case and sign * gains[case] >= 0.05 else "Nothing"


def report(name, options):
    """Print the family's two tables, and return the constants that earn too little."""
    family = family_of(name)
    cases = [case for case in family.SETTINGS | family.HARD_CASES if any(c in case for c in options.cases)]
    constants = [c for c in family.NEUTRAL if options.constants is None or c in options.constants]

    def results_of(trials):
        cells = [Cell(measure, name, *trial) for trial in trials]
        found = run(cells, RESULTS, n_jobs=options.jobs, fresh=options.fresh)
        return {(cell.task, cell.method): result for cell, result in found.items()}

    usual = {case: result for (case, _), result in results_of((c, DEFAULTS) for c in cases).items()}
    tables.show(f"cases-{name}", "Case", {case: {"Defaults": usual[case]["score"]} for case in cases})
    # A constant that a case never reads cannot change it.
    changed = results_of((case, c) for c in constants for case in cases if c in usual[case]["read"])
    rows, idle = {}, []
    for constant in constants:
        gains = {case: usual[case]["score"] - r["score"] for (case, c), r in changed.items() if c == constant}
        settings = {case: gain for case, gain in gains.items() if case in family.SETTINGS}
        hard_cases = {case: gain for case, gain in gains.items() if case in family.HARD_CASES}
        rows[f"`{constant}`"] = {
            "Value": str(getattr(home_of(constant, family), constant)),
            "Against": str(family.NEUTRAL[constant]),
            "Best setting": extreme(settings, 1),
            "Worst setting": extreme(settings, -1),
            "Best hard case": extreme(hard_cases, 1),
        }
        if not earns_its_place(settings.values(), hard_cases.values()):
            rows[f"`{constant}`"]["Fails, and is kept because"] = KEPT.get(constant, "No reason")
            idle += [f"{constant} earns too little"] * (constant not in KEPT)
    tables.show(f"constants-{name}", "Constant", rows)
    return idle


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--constants", nargs="*", help="only these; with none, only the defaults")
    parser.add_argument("--cases", nargs="+", default=[""], help="only those whose names hold one of these")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args(arguments)
    return [idle for name in options.families for idle in report(name, options)]
