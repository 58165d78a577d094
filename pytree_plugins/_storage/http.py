"""Read files from a web server: by range requests if it supports them, or else in one pass."""

import errno
import operator
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from typing import Any, NoReturn, Self

from .sources import READ_AHEAD_BYTES, FileObjectSource, RangeSource, Source
from .urls import UrlPlace, http_error, without_secrets
from .writer import Commit

_MOST_SILENT_SECONDS = 300
_RETRY_PAUSES = (0.25, 0.5, 1.0, 2.0)
"""The seconds to wait before each further try of a request that has failed."""
_LONGEST_RETRY_AFTER = 60
# A timeout, a rate limit, or trouble at the server or at a gateway, all of which may pass.
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_SKIPPED_BYTES = 1 << 20


class HttpPlace(UrlPlace):
    """A file at an HTTP URL.

    It uses fsspec's session and options, but makes its own requests, because fsspec hides the HTTP
    status.
    """

    knows_directories = False

    @contextmanager
    def reading(self) -> Iterator[Source]:
        """Open the URL with a GET for its first bytes, because signed URLs do not allow HEAD."""
        with self._get(0, READ_AHEAD_BYTES) as response:
            if response.status == HTTPStatus.OK:
                yield FileObjectSource(response)
                return
            size, start = response.whole_size(), response.read()
        if size is not None:
            yield RangeSource(self._fetch, size, start)
        else:
            with self._get() as response:
                yield FileObjectSource(response)

    def _fetch(self, start: int, end: int) -> bytes:
        with self._get(start, end) as response:
            data = response.read()
            return data[start:end] if response.status == HTTPStatus.OK else data

    def _get(self, start: int = 0, end: int | None = None) -> "closing[_Response]":
        headers = {"Accept-Encoding": "identity"}
        if end is not None:
            headers["Range"] = f"bytes={start}-{end - 1}"
        return closing(_Response(self.filesystem, self._path, headers))

    def version(self) -> object:
        """Return the file's size and ETag, from the headers of a request for one byte."""
        with self._get(0, 1) as response:
            return response.version()

    def writing(self, size: int, *, fsync: bool, commit: Commit = operator.call) -> NoReturn:
        """Raise an error, because HTTP URLs can only be read."""
        raise OSError(errno.EROFS, "HTTP URLs can only be read", self.name)

    def is_directory(self) -> bool:
        """Return false, because HTTP has no way to ask whether a URL is a directory."""
        return False

    @property
    def base_name(self) -> str:
        """The last part of the URL's path, without the query."""
        return self.location.partition("?")[0].rpartition("/")[2]

    def _moved(self, change: Callable[[str], str]) -> Self:
        def before_the_query(url: str) -> str:
            path, mark, query = url.partition("?")
            return change(path) + mark + query

        return super()._moved(before_the_query)


class _TemporaryError(Exception):
    """Carries the `error` of a request that is worth trying again, after at least `seconds`."""

    def __init__(self, error: OSError, seconds: int = 0) -> None:
        self.error, self.seconds = error, seconds


class _Response:
    """The body of a response to a GET request, as a blocking stream.

    If the request fails for a reason that may pass, it is made again, and the stream goes on
    where it had stopped.
    """

    def __init__(self, filesystem: Any, url: str, headers: dict[str, str]) -> None:
        self._filesystem, self._url, self._name = filesystem, url, without_secrets(url)
        self._request_headers = headers
        self._response: Any = None
        self._position = 0
        self._with_retries(lambda: None)

    def _with_retries(self, action: Callable[[], Any]) -> Any:
        """Call `action`, which reads from the response, and retry after temporary failures."""
        pauses = iter(_RETRY_PAUSES)
        while True:
            try:
                if self._response is None:
                    self._request()
                return action()
            except _TemporaryError as failure:
                self.close()
                if (pause := next(pauses, None)) is None:
                    raise failure.error from None
                seconds = max(pause, min(failure.seconds, _LONGEST_RETRY_AFTER))
            except BaseException:
                self.close()
                raise
            time.sleep(seconds)

    def _request(self) -> None:
        """Send the GET request, and skip the bytes that an earlier attempt already delivered."""
        self._response = self._wait(self._send)
        if (status := self._response.status) in _TEMPORARY_STATUSES:
            after = self._response.headers.get("Retry-After", "")
            seconds = int(after) if re.fullmatch(r"[0-9]{1,9}", after) else 0
            raise _TemporaryError(http_error(status, self._name), seconds)
        # Accept status 416, which is what a server returns for any range request on an empty file.
        if status not in (200, 206, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise http_error(status, self._name)
        earlier = (self.status, self.version()) if self._position else None
        self.status: int = status
        self._headers: Any = self._response.headers
        if earlier not in (None, (self.status, self.version())):
            raise OSError(errno.EIO, "the file was replaced during its download", self._name)
        left = self._position
        while left and (data := self._receive(min(left, _SKIPPED_BYTES))):
            left -= len(data)

    async def _send(self) -> Any:
        import aiohttp

        filesystem = self._filesystem
        options = dict(filesystem.kwargs)
        options["headers"] = {**options.get("headers", {}), **self._request_headers}
        # Replace aiohttp's default timeout, which would end any download after five minutes.
        if "timeout" not in filesystem.client_kwargs:
            silence = _MOST_SILENT_SECONDS
            options.setdefault("timeout", aiohttp.ClientTimeout(connect=silence, sock_read=silence))
        session = await filesystem.set_session()
        return await session.get(filesystem.encode_url(self._url), **options)

    def _receive(self, most: int) -> Any:
        return self._wait(self._response.content.read, most)

    def _wait(self, function: Any, *arguments: Any) -> Any:
        import aiohttp
        from fsspec.asyn import sync

        try:
            return sync(self._filesystem.loop, function, *arguments)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = without_secrets(f"{type(error).__name__}: {error}")
            failure = OSError(errno.EIO, problem, self._name)
            temporary = aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError
            if isinstance(error, temporary) and not isinstance(error, aiohttp.ClientSSLError):
                raise _TemporaryError(failure) from None
            raise failure from None

    def whole_size(self) -> int | None:
        """Return the whole file's size from the `Content-Range` header, or `None` without one."""
        match = re.search(r"/([0-9]{1,20})$", self._headers.get("Content-Range", ""))
        return int(match[1]) if match else None

    def version(self) -> object:
        """Return the size and the ETag or modification time, which identify the file's version."""
        size = self.whole_size() or self._headers.get("Content-Length")
        return size, self._headers.get("ETag") or self._headers.get("Last-Modified")

    def read(self, most: int = -1) -> bytes:
        """Return up to `most` further bytes; by default, all that are left."""
        data: bytes = self._with_retries(lambda: self._receive(most))
        self._position += len(data)
        return data

    def close(self) -> None:
        """Release the HTTP connection to the session's pool."""
        if self._response is not None:
            self._filesystem.loop.call_soon_threadsafe(self._response.release)
            self._response = None
