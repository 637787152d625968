"""Record what later releases must keep: python -m tests.promises.record_release

It writes the installed release's signatures, and a file and a pickle of each estimator with its outputs, to a
folder named after the version. Such a folder never changes.
"""

import json
import pickle
from importlib.metadata import version
from pathlib import Path

import numpy as np

import tml
from tests.persistence.models import fit_models, fit_wide_models, make_data, outputs, widened
from tests.promises.signatures import interface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.npz"))
STREAMS = tml.OnlineTML | tml.RankingTML
WITHOUT_ROWS = "-default"  # Ends the name of a stream that was saved without `resumable`.


def resumed(model, data):
    """What a stream gives after more pairs."""
    model.partial_fit(np.tile(data["pairs"], (10, 1)), np.tile(data["similar"], 10))
    results = {"metric": model.metric_, "n_pairs": model.n_pairs_seen_, "weights": model.source_weights_}
    return results | getattr(model, "history_", {})


def distances(functions, data):
    """What each function from `get_metric` makes of the same two points."""
    points = {name: (widened if "wide" in name else np.asarray)(data["X"][:2]) for name in functions}
    return {name: distance(*points[name]) for name, distance in functions.items()}


def record_metric_functions(folder, data):
    """A pickled `get_metric()` names private code, which must therefore keep opening."""
    models = {path.stem: tml.load(path) for path in sorted(folder.glob("*.tml"))}
    functions = {
        name: model.get_metric(*getattr(model, "tasks_", [])[:1])
        for name, model in models.items()
        if hasattr(model, "get_metric")
    }
    (folder / "get_metric").mkdir()
    (folder / "get_metric" / "functions.pickle").write_bytes(pickle.dumps(functions))
    np.savez_compressed(folder / "get_metric" / "distances.npz", **distances(functions, data))


def record_from_files(folder, data):
    streams = {}
    for path in sorted(folder.glob("*.tml")):
        model = tml.load(path)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model))
        if isinstance(model, STREAMS) and model.preprocessor is not None:
            streams |= {f"{path.stem}/{key}": value for key, value in resumed(model, data).items()}
    np.savez_compressed(folder / "resumed.npz", **streams)
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in interface().items())
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    folder = Path(__file__).parent / version("transfer-metric-learning")
    folder.mkdir()
    data, expected = make_data(), {}
    for name, model in (fit_models(data) | fit_wide_models(data)).items():
        forms = {name: True, name + WITHOUT_ROWS: False} if isinstance(model, STREAMS) else {name: False}
        for stem, resumable in forms.items():
            tml.save(model, folder / f"{stem}.tml", resumable=resumable)
            expected |= {f"{stem}/{key}": value for key, value in outputs(model, data).items()}
    np.savez_compressed(folder / "data.npz", **data)
    np.savez_compressed(folder / "expected.npz", **expected)
    record_from_files(folder, data)
    record_metric_functions(folder, data)


if __name__ == "__main__":
    main()
