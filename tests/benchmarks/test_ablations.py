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
    ("case", "constant"), [("RDML, 30 raw wines", "UNEVEN_RANGES"), ("even pool, digits", "BALANCE_LIMIT")]
)
def test_an_ablation_reaches_the_fit(case, constant):
    whole, without = (ablations.measure("pairs", case, c, 0, False) for c in (ablations.DEFAULTS, constant))
    assert whole["score"] > without["score"] + ablations.WORTH
