"""Objects in S3. PyArrow both lists and reads them, so one set of settings names the store."""

import io
import os
from collections.abc import Callable
from typing import Any

from polars_tensor.core.errors import TensorError

S3 = "s3://"


def filesystem() -> Any:
    from pyarrow.fs import S3FileSystem

    endpoints = map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    return S3FileSystem(endpoint_override=next(filter(None, endpoints), None))


class S3Object(io.RawIOBase):
    """Each read is a request of its own, so an object that was replaced would give a mixture."""

    def __init__(self, store: Any, url: str, versions: dict[str, bytes]) -> None:
        self._open: Callable[[], Any] = lambda: store.open_input_file(url.removeprefix(S3))
        self._url, self._file = url, self._open()
        # `versions` keeps the first ETag, since a plan may open the object several times.
        self._version = versions.setdefault(url, self._file.metadata()["ETag"])

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._file.readinto(buffer))
        finally:
            if self._open().metadata()["ETag"] != self._version:
                raise TensorError(f"{self._url} changed while it was read; read it again")
