import pytest

from bench.accuracy import ablations
from tml._numerics import tuning as shared_tuning


def constants(module):
    return {name for name in vars(module) if name.isupper()}


def test_every_tuned_constant_is_ablated():
    families = [ablations.family_of(name) for name in ablations.FAMILIES]
    tuned = constants(shared_tuning).union(*(constants(family.tuning) for family in families))
    assert {name for family in families for name in family.NEUTRAL} == tuned


@pytest.mark.parametrize(
    ("case", "constant"), [("uneven units, wine", "UNEVEN_RANGES"), ("known classes kept", "OOD_SMOOTHING")]
)
def test_an_ablation_reaches_the_fit(case, constant):
    whole, without = (ablations.measure("pairs", case, c, 0, False) for c in (ablations.DEFAULTS, constant))
    assert whole["score"] > without["score"] + ablations.LEAST_GAIN
    assert constant in whole["read"]
    assert "UNTESTED_IDENTITY" not in whole["read"]


@pytest.mark.parametrize(
    ("settings", "hard_cases", "stays"),
    [
        ([0.3, -0.2], [], True),
        ([0.29], [1.9], False),
        ([0.5, -0.5], [], False),
        ([-1], [2], True),
        ([], [], False),
    ],
)
def test_the_gate(settings, hard_cases, stays):
    assert ablations.earns_its_place(settings, hard_cases) == stays
