"""Measured figures with their goals: the summary table, the JSON file and the comparison with a baseline."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    goal: float | None = None
    higher_is_better: bool = True
    seconds: float | None = None  # Our own best time, where the figure is a ratio of times.

    @property
    def missed(self):
        if self.goal is None:
            return False
        return not (self.value >= self.goal if self.higher_is_better else self.value <= self.goal)

    def is_worse_than(self, reached, noise):
        """Whether it misses its goal, and is also over `noise` slower than a ratio that was `reached`."""
        return self.missed and (reached is None or not self.slowdown(replace(self, value=reached)) <= noise)

    def slowdown(self, baseline):
        """How much worse this ratio of times is than the baseline's: 0.25 means 25% more time."""
        return (baseline.value / self.value if self.higher_is_better else self.value / baseline.value) - 1


def save(figures, path):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([asdict(figure) for figure in figures], indent=1) + "\n")


def load(path):
    return {entry["name"]: Figure(**entry) for entry in json.loads(Path(path).read_text())}


def table(figures, baseline):
    width = max(len(figure.name) for figure in figures)
    for figure in figures:
        notes = [] if figure.seconds is None else [f"{figure.seconds:.3g} s"]
        if figure.goal is not None:
            sign = ">=" if figure.higher_is_better else "<="
            notes.append(f"goal {sign} {figure.goal:g}{', MISSED' if figure.missed else ''}")
        if figure.name in baseline:
            notes.append(f"was {baseline[figure.name].value:.3g}")
        yield f"{figure.name:<{width}}  {figure.value:>8.3g} {figure.unit}" + "".join(f"; {n}" for n in notes)
