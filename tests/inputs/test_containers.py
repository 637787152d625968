"""Embeddings in the forms in which people hold them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tml
from tests.reference.tensor import Tensor
from tml._inputs.features import check_features
from tml.evaluation import FewLabelSplit, evaluate

pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")

Y = np.arange(24) % 3
X = np.float32(np.random.default_rng(0).integers(-8, 8, (24, 4)) / 4 + 4 * np.eye(3, 4)[Y])
PAIRS = np.column_stack([np.arange(21), np.arange(3, 24)])
NAMED = {name: column for name, column in zip("abcd", X.T, strict=True)}
FORMS = {
    "pandas arrays": lambda: pd.Series(list(X)),
    "pandas lists": lambda: pd.DataFrame({"embedding": X.tolist()}),
    "pandas over Arrow": lambda: pa.array(list(X)).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas tensors": lambda: pd.Series(np.fromiter(map(Tensor, X), object)),
    "polars list": lambda: pl.Series(X.tolist()),
    "polars array": lambda: pl.Series(X),
    "polars frame": lambda: pl.DataFrame({"embedding": X}),
    "Arrow chunks": lambda: pa.chunked_array([list(X[:5]), list(X[5:])]),
    "Arrow fixed size": lambda: pa.FixedSizeListArray.from_arrays(np.tile(X.ravel(), 2), 4)[24:],
    "Arrow table": lambda: pa.table({"embedding": list(X)}),
    "Arrow numbers": lambda: pa.table(NAMED),
    "objects": lambda: np.fromiter(X, object),
    "tensor": lambda: Tensor(X),
    "tensors": lambda: list(map(Tensor, X)),
}


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_any_container_is_its_rows(make, tmp_path):
    table = make()
    assert_array_equal(check_features(None, table, reset=True), X)
    assert_array_equal(
        tml.MetricKNN().fit(table, Y).kneighbors(table, 2), tml.MetricKNN().fit(X, Y).kneighbors(X, 2)
    )
    expected = tml.RankingTML(preprocessor=X).fit(PAIRS).pair_distance(PAIRS)
    tml.save(tml.RankingTML(preprocessor=table).fit(PAIRS), tmp_path / "model.tml", resumable=True)
    assert_array_equal(tml.load(tmp_path / "model.tml").pair_distance(PAIRS), expected)
    assert evaluate(tml.MetricKNN(), table, Y, cv=FewLabelSplit(per_class=4, n_splits=1)).mean == 1


@pytest.mark.parametrize("name", ["pandas arrays", "polars frame", "Arrow chunks", "tensor", "tensors"])
def test_float32_stays_float32(name):
    assert check_features(None, FORMS[name](), reset=True).dtype == np.float32


def test_pairs_may_be_two_columns_of_vectors_and_a_callable_may_give_one():
    expected = tml.RankingTML().fit(X[PAIRS]).pair_distance(X[PAIRS])
    frame = pd.DataFrame({"query": list(X[PAIRS[:, 0]]), "document": list(X[PAIRS[:, 1]])})
    assert_array_equal(tml.RankingTML().fit(frame).pair_distance(frame), expected)
    by_call = tml.RankingTML(preprocessor=lambda rows: Tensor(X[rows]))
    assert_array_equal(by_call.fit(PAIRS).pair_distance(PAIRS), expected)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.Series([*X[:5], None]), "number 5 has 0 values, not 4"),
        (pa.array([None, *X[:5]]), "number 0 has 0 values, not 4"),
        (pl.Series([*X[:5].tolist(), [1.0]]), "number 5 has 1 values, not 4"),
        (pd.DataFrame({"id": Y, "embedding": list(X)}), r"holds vectors.*X\['embedding'\]"),
        (pa.table({"id": Y, "embedding": list(X)}), r"holds vectors.*X\['embedding'\]"),
        ({"source": X, "target": X}, "sample_domain"),
        ([pd.DataFrame(X), pd.DataFrame(X)], "sample_domain"),
    ],
)
def test_what_is_no_table_of_rows_is_named(table, cause):
    with pytest.raises(ValueError, match=cause):
        check_features(None, table, reset=True)


def test_no_library_of_containers_is_imported_to_read_them():
    imports = re.compile(r"^\s*(?:import|from) (\w+)", re.M)
    sources = [path.read_text("utf-8") for path in Path(tml._inputs.__file__).parent.glob("*.py")]
    imported = set(imports.findall("\n".join(sources)))
    assert "numpy" in imported
    assert not imported & {"datasets", "pandas", "polars", "pyarrow", "torch"}
