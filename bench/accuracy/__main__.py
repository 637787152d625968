"""How accurate the defaults are, beside their rivals. The data are read from the folder in TML_DATA.

    python -m bench.accuracy               every benchmark that has goals
    python -m bench.accuracy NAME --help   one of them, with its options

Each fit has one thread. The exit status is 1 if a goal is missed. Afterwards, `python -m bench.manual` writes
the main figures into the manual.
"""

import argparse
import os
import sys
from importlib import import_module

WITH_GOALS = [
    "classifier",
    "images",
    "few-labels",
    "no-labels",
    "streams",
    "ranking",
    "search",
    "sampling",
    "reverse-validation",
    "ablations",
]
REPORTS = {"papers": "papers.report", "embedding-picture": "embedding_picture", "fine-tuning": "fine_tuning"}


def main():
    parser = argparse.ArgumentParser(
        "python -m bench.accuracy", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", nargs="?", choices=[*WITH_GOALS, *REPORTS])
    chosen = parser.parse_args(sys.argv[1:2]).name
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Before NumPy is imported.
    missed = []
    for name in [chosen] if chosen else WITH_GOALS:
        module = import_module(f"bench.accuracy.{REPORTS.get(name, name.replace('-', '_'))}")
        missed += module.main(sys.argv[2:])
    return "Missed: " + "; ".join(missed) if missed else 0


if __name__ == "__main__":
    sys.exit(main())
