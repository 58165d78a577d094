"""The replacement for `IntMap` when the core is not compiled, where a `dict` is far quicker."""


class IntDict(dict[int, int]):
    """A `dict` with the methods of `IntMap`."""

    put = dict.__setitem__
    size = property(len)
