"""scikit-learn's own checks, on every public estimator."""

import inspect

import pytest
from sklearn.base import BaseEstimator
from sklearn.exceptions import SkipTestWarning
from sklearn.utils import estimator_checks

import tml
import tml.baselines
from tests.contract.subjects import ALL, FIT_ON_ROWS


def test_every_public_estimator_is_in_the_suite():
    public = [getattr(module, name) for module in (tml, tml.baselines) for name in module.__all__]
    estimators = {cls for cls in public if inspect.isclass(cls) and issubclass(cls, BaseEstimator)}
    assert estimators == {subject.cls for subject in ALL}


# No check is expected to fail. They pass no target row, of which the adapting learners rightly warn.
@pytest.mark.filterwarnings("ignore:.*fits without adapting")
@estimator_checks.parametrize_with_checks([subject.cls() for subject in FIT_ON_ROWS])
def test_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", [tml.OnlineTML, tml.RankingTML])
def test_checks_that_fit_cannot_run_on_pairs(cls):
    """They feed 2-D rows to `fit`, while these take pairs. The rest of this suite covers their fits."""
    with pytest.warns(SkipTestWarning, match="three_d_array=True"):
        results = estimator_checks.check_estimator(cls())
    assert {result["status"] for result in results} == {"passed"}


@pytest.mark.parametrize(
    "name",
    [
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_repr",
        "check_estimators_unfitted",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_transformers_unfitted",
        "check_valid_tag_types",
    ],
)
def test_check_that_needs_no_fit(name):
    getattr(estimator_checks, name)("OnlineTML", tml.OnlineTML())
    getattr(estimator_checks, name)("RankingTML", tml.RankingTML())
