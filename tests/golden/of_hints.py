"""Type hints."""

import collections.abc
import typing


def examples():
    return {
        "alias": list[int],
        "union": int | None,
        "typing's alias": typing.List[typing.Any],  # noqa: UP006
        "typing's union": typing.Optional[typing.Literal["a"]],  # noqa: UP045
        "annotated": typing.Annotated[float, "metres"],
        "callables": [typing.Callable[[int], str], collections.abc.Callable[..., None]],
    }


def check(loaded, example):
    assert loaded == example
