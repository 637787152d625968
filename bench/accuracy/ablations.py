"""What each tuned constant earns: every suite and hard case again, with that one constant neutralised.

A family's module gives `tuning`, the library's module of constants; `NEUTRAL`, each constant's neutral or
rival value; and `CASES`, functions that return an accuracy in percent. A constant must earn half a point on
some case. Finished cells are kept in bench/results, so a run resumes; `--fresh` computes them again.
"""

import argparse
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from bench import tables
from bench.accuracy.papers.cells import Cell, run
from tml._numerics import tuning as shared_tuning

FAMILIES = ("pairs", "rtml", "ranking", "classifier")
RESULTS = Path(__file__).parents[1] / "results" / "ablations"
WORTH = 0.5
DEFAULTS = "defaults"


def family_of(name):
    return import_module(f"bench.accuracy.{name}_cases")


def home_of(constant, family):
    return family.tuning if hasattr(family.tuning, constant) else shared_tuning


def measure(name, case, constant, split, quick):
    family = family_of(name)
    if constant == DEFAULTS:
        return {"score": float(family.CASES[case]())}
    with patch.object(home_of(constant, family), constant, family.NEUTRAL[constant]):
        return {"score": float(family.CASES[case]())}


def report(name, options):
    """Print the family's two tables, and return the constants that earn too little."""
    family = family_of(name)
    cases = [case for case in family.CASES if not options.cases or any(c in case for c in options.cases)]
    constants = [c for c in family.NEUTRAL if options.constants is None or c in options.constants]
    cells = [Cell(measure, name, case, constant) for constant in [DEFAULTS, *constants] for case in cases]
    results = run(cells, RESULTS, n_jobs=options.jobs, fresh=options.fresh)
    scores = {(cell.task, cell.method): result["score"] for cell, result in results.items()}
    tables.show(f"cases-{name}", "Case", {case: {"Defaults": scores[case, DEFAULTS]} for case in cases})
    rows, idle = {}, []
    for constant in constants:
        gains = sorted((scores[case, DEFAULTS] - scores[case, constant], case) for case in cases)
        rows[f"`{constant}`"] = {
            "Value": str(getattr(home_of(constant, family), constant)),
            "Against": str(family.NEUTRAL[constant]),
            "Earns most": "{:+.1f} {}".format(*gains[-1]),
            "Costs most": "{:+.1f} {}".format(*gains[0]) if gains[0][0] < -0.05 else "Nothing",
        }
        idle += [f"{constant} earns under {WORTH} points"] * (gains[-1][0] < WORTH)
    tables.show(f"constants-{name}", "Constant", rows)
    return idle


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--constants", nargs="*", help="only these; with none, only the defaults")
    parser.add_argument("--cases", nargs="+", help="only those whose names hold one of these")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args(arguments)
    return [idle for name in options.families for idle in report(name, options)]
