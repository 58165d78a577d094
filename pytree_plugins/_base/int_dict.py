"""What stands for `IntMap` where that is not compiled, and a `dict` is far quicker."""


class IntDict(dict[int, int]):
    """A `dict` with the methods of `IntMap`."""

    put = dict.__setitem__
    size = property(len)
