"""Write docs/api.md from the signatures and docstrings. Run `python docs/make_api.py`."""

import inspect
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import tml

PAGE = Path(__file__).with_name("api.md")
MODULES = [tml, tml.evaluation, tml.plot, tml.baselines, tml.datasets]
FIRST = [
    "RDML",
    "TML",
    "STML",
    "MultiTaskMetric",
    "RTML",
    "OnlineTML",
    "RankingTML",
    "SearchAdapter",
    "MetricKNN",
]
# Described once, in the introduction.
SHARED_METHODS = {
    getattr(tml.RDML, name) for name in ("transform", "get_mahalanobis_matrix", "pair_distance", "pair_score")
}
DATA_ARGUMENTS = {"X", "y", "sample_domain"}

INTRODUCTION = """\
# API reference

Every public name. All else is private, and may change. `python docs/make_api.py` writes this page from the
docstrings. The [guide](guide.md#data-conventions) explains `X`, `y` and `sample_domain`.

{contents}

## Methods of every learner

| Method | Result |
|---|---|
| `transform(X)` | Rows whose Euclidean distance is the learned one; float32 stays float32 |
| `get_mahalanobis_matrix()` | `metric_` |
| `pair_distance(pairs)` | The distance, not squared, within each pair of an `(n, 2, n_features)` array |
| `pair_score(pairs)` | Minus `pair_distance` |
| `fit_transform`, `get_feature_names_out`, `set_output`, `get_params`, `set_params` | As in scikit-learn |

`MSDA` is not linear, so it has no metric and no pair methods. `MultiTaskMetric` has them on `for_task(t)`.
"""

Entry = tuple[str, str, str]


def public_objects(module: ModuleType) -> dict[str, Any]:
    names = sorted(module.__all__, key=lambda name: ([*FIRST, name].index(name), name))
    return {name: getattr(module, name) for name in names if not inspect.ismodule(getattr(module, name))}


def own_methods(cls: Any) -> dict[str, Any]:
    methods = inspect.getmembers(cls, inspect.isroutine) if inspect.isclass(cls) else []
    return {
        name: method
        for name, method in methods
        if str(getattr(method, "__module__", None)).startswith("tml.")
        and (name == "__call__" or not name.startswith("_"))
        if method not in SHARED_METHODS and name != "get_metadata_routing"
    }


def parse(documented: Any) -> tuple[list[str], dict[str, list[Entry]]]:
    """The opening paragraphs of a numpydoc docstring, and each section's (names, type, description)."""
    summary, *rest = re.split(r"\n+(\w[\w ]*)\n-{4,}\n", inspect.getdoc(documented) or "")
    sections = {}
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        sections[title] = []
        for entry in re.split(r"\n(?=\S)", body):
            head, _, description = entry.partition("\n")
            names, _, kind = head.partition(" : ")
            sections[title].append((names, kind, " ".join(description.split())))
    return summary.split("\n\n"), sections


def signature(name: str, function: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def table(title: str, entries: list[Entry]) -> str:
    rows = [
        (", ".join(f"`{name}`" for name in names.split(", ")), kind, description)
        for names, kind, description in entries
    ]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {title} | Type | Meaning |", "|---|---|---|", *lines])


def describe(name: str, documented: Any) -> list[str]:
    paragraphs, sections = parse(documented)
    parts = [f"### {name}", f"`{signature(name, documented)}`", *paragraphs]
    parts += [table(title, entries) for title, entries in sections.items()]
    for method_name, method in own_methods(documented).items():
        paragraphs, sections = parse(method)
        parts.append(f"**`{signature(method_name, method)}`** {' '.join(' '.join(paragraphs).split())}")
        entries = sections.get("Parameters", [])
        if any(names not in DATA_ARGUMENTS for names, *_ in entries) or documented is tml.OnlineTML:
            parts += [table("Parameters", entries)] * bool(entries)
        if results := [entry for entry in sections.get("Returns", []) if entry[0] != "self"]:
            parts.append(table("Returns", results))
    return parts


def render() -> str:
    contents, parts = ["| Module | Names |", "|---|---|"], []
    for module in MODULES:
        objects = public_objects(module)
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in objects)
        contents.append(f"| `{module.__name__}` | {links} |")
        parts += [f"## Module `{module.__name__}`", parse(module)[0][0]]
        parts += [part for name, documented in objects.items() for part in describe(name, documented)]
    page = "\n\n".join([INTRODUCTION.format(contents="\n".join(contents)).strip(), *parts])
    return page.replace("``", "`") + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
