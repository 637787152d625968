"""A program written against a release keeps working."""

import json

import pytest

from tests.promises.record_release import RELEASES
from tests.promises.signatures import breaks, interface, parameters

# Each has its upgrade step in the changelog.
CHANGED_ON_PURPOSE = [
    ("tml.MetricKNN", "max_references KEYWORD_ONLY='auto'", "max_references KEYWORD_ONLY=None")
]


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_every_released_signature_still_holds(release):
    released = json.loads((release / "signatures.json").read_text())
    for name, old, new in CHANGED_ON_PURPOSE:
        released[name] = [new if parameter == old else parameter for parameter in released[name]]
    assert list(breaks(released, interface())) == []


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (lambda X, y=None, z=0, *, k=1, new=2: None, False),
        (lambda X=0, y=None, *, k=1: None, False),
        (lambda X, y=None, *, k=2: None, True),
        (lambda X, y=None: None, True),
        (lambda X, z=0, y=None, *, k=1: None, True),
        (lambda X, *, y=None, k=1: None, True),
        (lambda X, y=None, *, k=1, new: None, True),
    ],
)
def test_a_break_is_told_from_an_addition(changed, is_break):
    released = {"f": parameters(lambda X, y=None, *, k=1: None)}
    assert bool(list(breaks(released, {"f": parameters(changed)}))) == is_break
    assert list(breaks(released, {})) == ["f is gone"]
