import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from tests.helpers import Study
from validation.findings import Skipped, reference_data

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("quick")
threadpool_limits(1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A missing peer program or data set skips a test, with the reason."""
    try:
        return (yield)
    except Skipped as reason:
        pytest.skip(str(reason))


@pytest.fixture
def public():
    try:
        return reference_data()
    except Skipped as reason:
        pytest.skip(str(reason))


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)
