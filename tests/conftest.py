import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.pop("COLUMNS", None)  # parallel workers inherit it, and text is wrapped to that width


@pytest.fixture(scope="session")
def reference_data():
    """The directory of NIST and published tables, which lies beside the checkout and is never copied in."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the reference data are not in ../shared/data")
    return directory


def pytest_make_parametrize_id(val):
    """Archives hold a timestamp, and parallel workers must collect the same test IDs."""
    return "bytes" if isinstance(val, bytes) else None
