import pytest

from support.builds import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("BUILDMEDIC_DEBUG", "1")
    return Project(tmp_path)
