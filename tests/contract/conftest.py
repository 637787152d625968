import pytest

from tests.contract.problems import standard

pytest.register_assert_rewrite("tests.contract.subjects")


@pytest.fixture(scope="session")
def problem():
    return standard()
