import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

NAMED = os.environ.get("DISWEEP_TEST_DATA")
SHARED = Path(NAMED).resolve() if NAMED else Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    if NAMED and not SHARED.is_dir():
        raise pytest.UsageError(f"DISWEEP_TEST_DATA names {SHARED}, which is no folder.")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values that DISWEEP_TEST_DATA names, or else ../shared."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data and reference values in ../shared or $DISWEEP_TEST_DATA")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's own data and cache folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "DISWEEP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setitem(os.environ, "DISWEEP_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The folder that steers the objective in tools/plugins/scripted.py."""
    folder = tmp_path / "script"
    folder.mkdir()
    monkeypatch.setenv("SCRIPT", str(folder))
    return folder
