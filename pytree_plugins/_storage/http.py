"""Files on a web server: read by ranges if it has them, and otherwise in one pass."""

import errno
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NoReturn, Self

from .sources import READ_AHEAD_BYTES, FileObjectSource, RangeSource, Source
from .urls import UrlPlace, http_error, without_secrets
from .writer import Commit

_MOST_SILENT_SECONDS = 300


class HttpPlace(UrlPlace):
    """Uses fsspec's session, and so its options, but not its requests, which hide the status."""

    knows_directories = False

    @contextmanager
    def reading(self) -> Iterator[Source]:
        """Ask for the first bytes. A signed URL allows no other method than GET."""
        with self._get(0, READ_AHEAD_BYTES) as response:
            if response.status == HTTPStatus.OK:
                yield FileObjectSource(response)
                return
            size, start = response.whole_size(), response.read_all()
        if size is not None:
            yield RangeSource(self._fetch, size, start)
        else:
            with self._get() as response:
                yield FileObjectSource(response)

    def _fetch(self, start: int, end: int) -> bytes:
        with self._get(start, end) as response:
            data = response.read_all()
            return data[start:end] if response.status == HTTPStatus.OK else data

    @contextmanager
    def _get(self, start: int = 0, end: int | None = None) -> Iterator["_Response"]:
        headers = {"Accept-Encoding": "identity"}
        if end is not None:
            headers["Range"] = f"bytes={start}-{end - 1}"
        response = _Response(self.filesystem, self._path, headers)
        try:
            response.check_status()
            yield response
        finally:
            response.close()

    def writing(self, size: int, *, fsync: bool, commit: Commit = operator.call) -> NoReturn:
        """Refuse."""
        raise OSError(errno.EROFS, "HTTP URLs can only be read", self.name)

    def is_directory(self) -> bool:
        """Say no, as a server cannot be asked."""
        return False

    def _moved(self, change: Callable[[str], str]) -> Self:
        def before_the_query(url: str) -> str:
            path, mark, query = url.partition("?")
            return change(path) + mark + query

        return super()._moved(before_the_query)


class _Response:
    """The answer to a GET, as a stream that blocks."""

    def __init__(self, filesystem: Any, url: str, headers: dict[str, str]) -> None:
        import aiohttp

        self._filesystem, self._name = filesystem, without_secrets(url)
        options = dict(filesystem.kwargs)
        options["headers"] = {**options.get("headers", {}), **headers}
        if "timeout" not in filesystem.client_kwargs:  # By default, five minutes end a download.
            silence = _MOST_SILENT_SECONDS
            options.setdefault("timeout", aiohttp.ClientTimeout(connect=silence, sock_read=silence))

        async def get() -> Any:
            session = await filesystem.set_session()
            return await session.get(filesystem.encode_url(url), **options)

        self._response = self._wait(get)
        self.status: int = self._response.status

    def _wait(self, function: Any, *arguments: Any) -> Any:
        from aiohttp import ClientError
        from fsspec.asyn import sync

        try:
            return sync(self._filesystem.loop, function, *arguments)
        except (ClientError, TimeoutError) as error:
            problem = without_secrets(f"{type(error).__name__}: {error}")
            raise OSError(errno.EIO, problem, self._name) from None

    def check_status(self) -> None:
        # No range of an empty file can be satisfied.
        if self.status not in (200, 206, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise http_error(self.status, self._name)

    def whole_size(self) -> int | None:
        """Return the size of the file that this is a range of, if the server tells it."""
        match = re.search(r"/([0-9]{1,20})$", self._response.headers.get("Content-Range", ""))
        return int(match[1]) if match else None

    def read(self, most: int) -> bytes:
        return self._wait(self._response.content.read, most)  # type: ignore[no-any-return]

    def read_all(self) -> bytes:
        return self._wait(self._response.read)  # type: ignore[no-any-return]

    def close(self) -> None:
        self._filesystem.loop.call_soon_threadsafe(self._response.release)
