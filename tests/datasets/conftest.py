import pytest
from official_formats import write_stand_ins


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    """A data folder with a small made-up copy of every published dataset. Not to be changed."""
    folder = tmp_path_factory.mktemp("stand_ins")
    write_stand_ins(folder)
    return folder


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache folder for this test alone."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("DISWEEP_CACHE_DIR", str(folder))
    return folder
