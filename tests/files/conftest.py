import pytest

from polars_tensor.files import spool, text
from polars_tensor.files.reading import read
from polars_tensor.files.source import Roles, Source


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, name="in.csv", roles=None, **source):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(Source(str(tmp_path / name), **source), roles or Roles())[0].collect()

    return read_text


@pytest.fixture
def small_batches(monkeypatch):
    """So that a short file is read as a large one is: in many batches, kept on disk."""
    monkeypatch.setattr(text, "BATCH_CHARACTERS", 200)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
