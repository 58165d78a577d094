"""What the tests share: a comparer that owes nothing to the library, and real processes."""

import dataclasses
import enum
import io
import os
import random
import struct
import subprocess
import sys
import textwrap
from collections import defaultdict, deque
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import forge
import pytree_plugins as pt

ROOT = Path(__file__).parent.parent
BLOCK = 2 << 20


def rt(tree, **options):
    """Save and load. The options are those of the load."""
    return pt.loads(pt.dumps(tree), **options)


def used_by(declarations, examples):
    """Return the declarations that some examples use, as `check_plugin` needs one of each type.

    The bundled plugins declare hundreds of types, some for other platforms and for devices.
    """
    stored = {row["name"] for row in forge.split(pt.dumps(examples))[0]["types"]}
    return [d for d in declarations if getattr(d, "serialized_type_name", None) in {None, *stored}]


def load_into(state, saved, **options):
    """Save a tree, and load it into a state."""
    return pt.load_into(state, io.BytesIO(pt.dumps(saved)), **options)


def flipped(data, position, bit=0):
    damaged = bytearray(data)
    damaged[position] ^= 1 << bit
    return bytes(damaged)


class Stream:
    """A file that can only be read, from start to end."""

    def __init__(self, data):
        self.read = io.BytesIO(data).read


class Counting(io.BytesIO):
    """A file that counts the bytes that are read from it."""

    count = 0

    def readinto(self, buffer):
        self.count += (count := super().readinto(buffer))
        return count


def assert_same(a, b, path="root"):
    """Compare types, order, bits and instance attributes, at every level."""
    assert type(a) is type(b), f"{path}: {type(a)} != {type(b)}"
    package = type(a).__module__.partition(".")[0]
    if isinstance(a, enum.Enum | type):
        assert a is b, path
        return
    if package in ("numpy", "ml_dtypes") and hasattr(a, "tobytes"):
        _assert_same_numpy(a, b, path)
        return
    if package == "torch" and hasattr(a, "requires_grad"):
        _assert_same_tensor(a, b, path)
    elif isinstance(a, float | complex):
        assert struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag), path
    elif isinstance(a, Mapping):
        _assert_same_items(list(a.items()), list(b.items()), path)
        assert not isinstance(a, defaultdict) or a.default_factory is b.default_factory, path
    elif isinstance(a, list | tuple | deque):
        _assert_same_items(list(enumerate(a)), list(enumerate(b)), path)
        assert not isinstance(a, deque) or a.maxlen == b.maxlen, path
    elif isinstance(a, set | frozenset):
        assert_same(sorted(a, key=_set_order), sorted(b, key=_set_order), path)
    elif isinstance(a, random.Random):
        assert a.getstate() == b.getstate(), path
    elif dataclasses.is_dataclass(a) or hasattr(a, "__attrs_attrs__"):
        for name in getattr(a, "__slots__", ()):
            assert_same(getattr(a, name, ...), getattr(b, name, ...), f"{path}.{name}")
    elif isinstance(a, int):  # Too long a one has no repr.
        assert a == b, path
    elif not isinstance(a, SimpleNamespace) and package != "argparse":
        assert repr(a) == repr(b), f"{path}: {a!r} != {b!r}"
    if hasattr(a, "__dict__") and package != "pathlib":
        _assert_same_items(sorted(vars(a).items()), sorted(vars(b).items()), path)


def _set_order(item):
    return repr(sorted(map(_set_order, item))) if isinstance(item, frozenset) else repr(item)


def _assert_same_items(ours, theirs, path):
    assert len(ours) == len(theirs), f"{path}: {len(ours)} items != {len(theirs)}"
    for (key, value), (other_key, other) in zip(ours, theirs, strict=True):
        assert_same(key, other_key, f"{path} key")
        assert_same(value, other, f"{path}[{key!r:.40}]")


def _assert_same_numpy(a, b, path):
    assert (a.dtype, a.dtype.type, a.shape) == (b.dtype, b.dtype.type, b.shape), path
    assert a.dtype.metadata == b.dtype.metadata, path
    if hasattr(a, "mask"):
        for name in ("data", "mask", "fill_value", "hardmask", "unit"):
            assert_same(getattr(a, name, None), getattr(b, name, None), f"{path}.{name}")
    elif a.dtype.names:
        for name in a.dtype.names:
            assert_same(a[name], b[name], f"{path}[{name!r}]")
    elif a.dtype.hasobject:
        assert_same(list(a.flat), list(b.flat), path)
    elif a.dtype.type.__name__.endswith("longdouble"):  # Their padding holds anything.
        assert repr(a.tolist()) == repr(b.tolist()), path
    else:
        assert a.tobytes() == b.tobytes(), f"{path}: {a!r} != {b!r}"


def _assert_same_tensor(a, b, path):
    import torch

    for name in ("dtype", "shape", "device", "layout", "requires_grad"):
        assert getattr(a, name) == getattr(b, name), f"{path}.{name}"
    dense = [t.detach().to_dense().resolve_conj().resolve_neg() for t in (a, b)]
    flat = [t.clone(memory_format=torch.contiguous_format).reshape(-1) for t in dense]
    assert torch.equal(*(t.view(torch.uint8) for t in flat)), path


def run_python(code, *arguments, path=(), env=None, check=True, timeout=300, **options):
    """Run code in a new process, with `pt` imported; return the finished process."""
    environment = {**os.environ, **(env or {})}
    environment["PYTHONPATH"] = os.pathsep.join([*map(str, path), str(ROOT / "tests")])
    source = "import sys\nimport pytree_plugins as pt\n" + textwrap.dedent(code)
    process = subprocess.run(
        [sys.executable, "-c", source, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment,
        timeout=timeout,
        **options,
    )
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process


def is_mapped(array):
    """Tell whether a NumPy array lies in a mapping of a file."""
    if sys.platform == "win32":
        import ctypes

        name, process = ctypes.create_unicode_buffer(999), ctypes.c_void_p(-1)
        address = ctypes.c_void_p(array.ctypes.data)
        return ctypes.windll.psapi.GetMappedFileNameW(process, address, name, len(name)) > 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        low, high = (int(address, 16) for address in line.split()[0].split("-"))
        if low <= array.ctypes.data < high:
            return ".pytree" in line
    return False


def command(*arguments, status=0, **options):
    """Run the `pytree-plugins` command, check its exit status, and return the finished process."""
    arguments = [sys.executable, "-m", "pytree_plugins", *map(str, arguments)]
    process = subprocess.run(
        arguments, capture_output=True, encoding="utf-8", errors="replace", timeout=300, **options
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process


def peak_growth(operation):
    """Return by how many bytes an operation raises the peak resident memory. Linux only."""

    def status(name):
        return int(Path("/proc/self/status").read_text().partition(name)[2].split()[0]) * 1024

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status("VmRSS:")
    operation()
    return status("VmHWM:") - before
