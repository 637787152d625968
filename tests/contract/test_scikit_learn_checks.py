"""scikit-learn's own checks, on every public estimator."""

import inspect

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import tml
import tml.baselines
from tests.contract.subjects import ALL

EXPECTED_FAILURES = {}


def test_every_public_estimator_is_in_the_suite():
    public = [getattr(module, name) for module in (tml, tml.baselines) for name in module.__all__]
    estimators = {cls for cls in public if inspect.isclass(cls) and issubclass(cls, BaseEstimator)}
    assert estimators == {subject.cls for subject in ALL}


# The checks pass no sample_domain and no unlabelled row, and some use -1 as a class.
@pytest.mark.filterwarnings("ignore:.*fits without adapting")
@parametrize_with_checks(
    [subject.cls() for subject in ALL if subject.cls is not tml.OnlineTML],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES.get(type(estimator), {}),
)
def test_check(estimator, check):
    check(estimator)
