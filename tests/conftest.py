import gc
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.preprocessing import normalize

from tml._classify import tuning as classifier_tuning
from tml._ranking import tuning as ranking_tuning
from tml.datasets._remotes import REMOTES

# The same examples on every run, and no limit on time: a busy machine must not fail a test.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses by the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if {"data_home", "client"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    gc.freeze()  # Otherwise every full collection walks through the thousands of tests.


@pytest.fixture(scope="session")
def data_home():
    """The folder of benchmark data."""
    if not os.environ.get("TML_DATA"):
        pytest.skip("Set TML_DATA to the folder of benchmark data.")
    return Path(os.environ["TML_DATA"])


@pytest.fixture(scope="session")
def questions(data_home):
    """Banking77, where the folder has it embedded already. Embedding it takes minutes."""
    if not (path := data_home / "embedded" / "banking77.npz").exists():
        pytest.skip("TML_DATA has no embedded/banking77.npz.")
    with np.load(path) as file:
        y = np.unique(file["y"], return_inverse=True)[1]
        return SimpleNamespace(X=normalize(np.float64(file["X"])), y=y, text=file["text"])


@pytest.fixture(scope="session", autouse=True)
def _no_real_addresses():
    """No test can download from a publisher: this scheme fails before any connection is made."""
    with pytest.MonkeyPatch.context() as patch:
        for name, remote in REMOTES.items():
            patch.setitem(REMOTES, name, remote._replace(folder="blocked://tests"))
        yield


@pytest.fixture
def other_constants(monkeypatch):
    """Every tuned number of the classifier and the ranking is changed, as a later release might change it."""
    for module in (classifier_tuning, ranking_tuning):
        for name, value in list(vars(module).items()):
            if name.isupper():
                other = (
                    tuple(each / 3 for each in value) if isinstance(value, tuple) else type(value)(value / 3)
                )
                monkeypatch.setattr(module, name, other)
