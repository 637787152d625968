import hashlib
import io
import json
import pickle
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

import tml
from tests.persistence.models import make_data, outputs
from tests.promises.record_release import RELEASES
from tml._persistence.container import MAGIC, PREAMBLE, read_file, write_file

FOLDER = RELEASES[0]
GOOD = (FOLDER / "RDML.tml").read_bytes()


@pytest.fixture
def load(tmp_path):
    def load_bytes(content):
        (tmp_path / "model.tml").write_bytes(content)
        return tml.load(tmp_path / "model.tml")

    return load_bytes


def sealed(text, arrays=b"", version=1):
    """A file with a right checksum, built as the manual describes."""
    content = PREAMBLE.pack(MAGIC, version, len(text), len(arrays)) + text + arrays
    return content + hashlib.sha256(content).digest()


def edited(change):
    text_end = PREAMBLE.size + PREAMBLE.unpack_from(GOOD)[2]
    description = json.loads(GOOD[PREAMBLE.size : text_end])
    change(description, description["model"]["estimator"])
    return sealed(json.dumps(description).encode(), GOOD[text_end:-32])


def test_every_truncation_is_refused(load):
    for length in [*range(40), *range(40, len(GOOD), 37), len(GOOD) - 1]:
        with pytest.raises(ValueError, match="truncated"):
            load(GOOD[:length])


def test_every_changed_byte_is_refused(load):
    for position in [*range(40), *range(40, len(GOOD), 11), len(GOOD) - 1]:
        damaged = bytearray(GOOD)
        damaged[position] ^= 1
        with pytest.raises(ValueError, match=r"corrupt|newer|not a tml model"):
            load(damaged)
    with pytest.raises(ValueError, match="corrupt"):
        load(GOOD + b"\n")


def test_foreign_files_are_refused(load):
    np.savez(archive := io.BytesIO(), x=np.ones(3))
    for content in (pickle.dumps(tml.RDML()), archive.getvalue(), b"a,b\n1,2\n", b"{}"):
        with pytest.raises(ValueError, match=r"model\.tml: it is not a tml model file"):
            load(content)


def test_a_newer_format_asks_for_an_upgrade(load):
    with pytest.raises(ValueError, match=r"format version 4, newer .* Upgrade"):
        load(sealed(b"{}", version=4))


@pytest.mark.parametrize(
    "content",
    [
        PREAMBLE.pack(MAGIC, 1, 2**62, 0) + GOOD[PREAMBLE.size :],
        PREAMBLE.pack(MAGIC, 1, 10, 2**30) + GOOD[PREAMBLE.size :],
        edited(lambda file, _: file["arrays"][0].update(shape=[2**14, 2**14])),
        edited(lambda file, _: file["arrays"][0].update(shape=[2**40, 2**40])),
        edited(lambda file, _: file["arrays"][0].update(dtype="<U99999999")),
        edited(lambda _, model: model["state"].update(n_features_in_=10**9)),
        edited(lambda _, model: model["state"].update(note={"objects": [[10**9], []]})),
    ],
    ids=range(7),
)
def test_absurd_sizes_are_refused_before_allocation(load, content):
    load(GOOD)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"declares|shape"):
            load(content)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def generator_at(position):
    state = {"bit_generator": "MT19937", "state": {"dict": {"key": [1] * 624, "pos": position}}}
    return {"generator": {"dict": state}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _, model: model.update({"class": "collections.Counter"}), "not allowed"),
        (lambda _, model: model["parameters"].update(future=1), "'future', so it comes from a newer release"),
        (lambda _, model: model["parameters"].update(ridge={"set": []}), "unknown kind 'set'"),
        (lambda _, model: model["parameters"].update(random_state=generator_at(10**6)), "out of range"),
        (lambda _, model: model["state"].update(transform=1), "not an attribute"),
        (lambda _, model: model["state"].update(__class__=1), "not an attribute"),
        (lambda _, model: model["state"].update(components_=[[1.0]]), "components_ is not an array"),
        (lambda _, model: model["state"].update(components_={"array": 99}), "corrupt"),
        (lambda _, model: model["state"].pop("components_"), "corrupt"),
        (lambda file, _: file.update(model=[1]), "corrupt"),
        (lambda file, _: file["arrays"][0].update(dtype="|O"), "array type"),
        (lambda file, _: file["arrays"][0].update(shape=[-1]), "array shape"),
    ],
)
def test_a_wrong_description_is_named(load, change, cause):
    with pytest.raises(ValueError, match=cause):
        load(edited(change))


@pytest.mark.parametrize("text", [b"[" * 100_000, b"\xff\xfe\x00", b"null"], ids=range(3))
def test_text_that_is_no_description_is_refused(load, text):
    with pytest.raises(ValueError, match="corrupt"):
        load(sealed(text))


def test_sparse_indices_and_characters_are_checked(tmp_path):
    description, arrays, _ = read_file(FOLDER / "RDML.tml")
    parts = [{"array": len(arrays) + index} for index in range(3)]
    description["model"]["estimator"]["state"]["note"] = {"sparse": [*parts, {"tuple": [1, 2]}]}
    for data, cause in [(np.ones(1), "sparse matrix"), (np.array([2**31], "<u4").view("<U1"), "character")]:
        write_file(tmp_path / "model.tml", description, [*arrays, data, np.array([2]), np.array([0, 1])])
        with pytest.raises(ValueError, match=cause):
            tml.load(tmp_path / "model.tml")


def test_a_parameter_added_since_takes_its_default(load):
    assert load(edited(lambda _, model: model["parameters"].pop("margin"))).margin == tml.RDML().margin


@pytest.mark.parametrize(
    ("name", "resumable"),
    [
        (name, False)
        for name in ("MetricClassifier", "MetricKNN", "MetricKNN-tasks", "MSDA", "OnlineTML", "RankingTML")
    ]
    + [("OnlineTML", True), ("OnlineTML-exact", True)],
)
def test_arrays_of_the_wrong_shape_or_type_are_refused_or_harmless(tmp_path, name, resumable, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    data, n_refused = make_data(), 0
    tml.save(tml.load(RELEASES[1] / f"{name}.tml"), path := tmp_path / "whole.tml", resumable=resumable)
    description, arrays, _ = read_file(path)
    for index, array in enumerate(arrays):
        array = np.atleast_1d(array)
        integers = np.zeros(array.shape, np.uint8)
        for wrong in (array[:0], array[..., :-1], np.repeat(array, 50, 0), array[None], integers):
            write_file(tmp_path / "model.tml", description, [*arrays[:index], wrong, *arrays[index + 1 :]])
            try:
                model = tml.load(tmp_path / "model.tml")
            except ValueError:
                n_refused += 1
                continue
            # What loads may still be nonsense. It may raise, but the interpreter must live.
            with suppress(ValueError, TypeError, LookupError, RuntimeWarning):
                outputs(model, data)
                if isinstance(model, tml.OnlineTML | tml.RankingTML):
                    assert model.partial_fit(data["X"][data["pairs"]], data["similar"]).metric_.shape == (
                        3,
                        3,
                    )
    assert n_refused >= len(arrays)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("MetricKNN", "parameters.n_neighbors", 1000),
        ("MetricKNN", "parameters.weights", "none"),
        ("RDML", "output", "table"),
        ("OnlineTML", "parameters.preprocessor", np.ones((60, 2))),
        ("OnlineTML", "state._stream.dict.labels", np.empty(0, bool)),
    ],
)
def test_a_file_that_could_not_be_used_is_refused(tmp_path, name, path, value):
    tml.save(tml.load(FOLDER / f"{name}.tml"), file := tmp_path / "model.tml")
    description, arrays, _ = read_file(file)
    entry, (*parents, last) = description["model"]["estimator"], path.split(".")
    for key in parents:
        entry = entry[key]
    if isinstance(value, np.ndarray):
        arrays, value = [*arrays, value], {"array": len(arrays)}
    entry[last] = value
    write_file(file, description, arrays)
    with pytest.raises(ValueError, match="Cannot load"):
        tml.load(file)


def test_a_write_protected_file_is_not_replaced(tmp_path):
    (file := tmp_path / "model.tml").write_bytes(b"precious")
    file.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        tml.save(tml.load(FOLDER / "RDML.tml"), file)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"precious"]
