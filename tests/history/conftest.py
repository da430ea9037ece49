import pytest


@pytest.fixture(autouse=True)
def own_history(tmp_path, monkeypatch):
    """No test may touch the history or the logs of whoever runs it."""
    monkeypatch.setenv("BUILDMEDIC_HISTORY", str(tmp_path / "default.db"))
    monkeypatch.setenv("BUILDMEDIC_STATE", str(tmp_path / "state"))


@pytest.fixture
def db(tmp_path):
    return tmp_path / "données #1?" / "history.db"


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
