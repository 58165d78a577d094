"""Say what a file is when it is not one of ours."""

import re

from .._base.errors import CorruptFileError, EmptyFileError, ForeignFileError
from .framing import MAGIC

_CONVERT = "convert it with `pytree-plugins convert SOURCE TARGET`"
_ADVICE = {
    "empty": "the file is empty, so whatever wrote it did not finish; use an earlier copy",
    "torch": f"this is a PyTorch file, written by torch.save; {_CONVERT}",
    "npz": f"this is a NumPy .npz archive; {_CONVERT}",
    "zip": "this is a zip archive; unpack it first",
    "npy": f"this is a NumPy .npy file; {_CONVERT}",
    "safetensors": f"this is a safetensors file; {_CONVERT}",
    "pickle": f"this is a pickle, which can run code and is never loaded here; {_CONVERT}",
    "gzip": "this is gzip-compressed data; decompress it first, or pass gzip.open(path)",
    "compressed": f"this is compressed data, such as joblib writes; decompress it, or {_CONVERT}",
    "tar": "this is a tar archive; unpack it first",
    "old joblib": f"this is a compressed file of joblib before 0.10; {_CONVERT}",
    "hdf5": "this is an HDF5 file; read it with h5py",
    "lfs": "this is a Git LFS pointer, not the file itself; run `git lfs pull`",
    "html": "this is an HTML page, perhaps an error or a login page saved by a download; "
    "download the file again",
    "json": f"this is JSON text; if it is the index of safetensors shards, {_CONVERT}",
    "msgpack": f"this may be plain msgpack, as flax writes; if so, {_CONVERT}",
    "unknown": "this is not a pytree-plugins file: it does not start with the marker",
}
# Protocols 0 and 1 have no header, so these are the ways in which a container or an object starts.
_PICKLE = (
    rb"\x80[\x02-\x05]|[]}]q[\0\1]|\(*(\([dl]p\d|c[\w.]+\n\w+\n)"
    rb"|\(+([ILF][-\d.e]+L?\n|(V.*|S['\"].*)\np\d|[KMJGXUN]|[]}]q)"
)
# zlib, bz2, xz, lzma, lz4 and zstd.
_COMPRESSED = rb"x[\x01\x5e\x9c\xda]|BZh|\xfd7zXZ|]\0\0|\x04\"M\x18|\(\xb5/\xfd"
_TORCH_LEGACY_MAGIC = b"\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"


def sniff(start: bytes) -> str:
    """Name a file's format from its first few hundred bytes."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    is_zip = start.startswith(b"PK")
    member = start[30 : 30 + int.from_bytes(start[26:28], "little")] if is_zip else b""
    signs = {
        "pytree": start.startswith(MAGIC),
        "empty": not start,
        "safetensors": start[4:9] == b"\0\0\0\0{",  # Its first bytes are a size, and can be any.
        "torch": member.endswith(b"/data.pkl") or _TORCH_LEGACY_MAGIC in start[:32],
        "npz": member.endswith(b".npy") or start.startswith(b"PK\5\6"),  # Or it has no member.
        "zip": is_zip,
        "tar": start[257:262] == b"ustar",
        "old joblib": start.startswith(b"ZF0x"),
        "npy": start.startswith(b"\x93NUMPY"),
        "pickle": re.match(_PICKLE, start) is not None,
        "gzip": start.startswith(b"\x1f\x8b"),
        "compressed": re.match(_COMPRESSED, start) is not None,
        "hdf5": start.startswith(b"\x89HDF"),
        "lfs": text.startswith(b"version https://git-lfs"),
        "html": text.startswith(b"<") and any(t in text for t in (b"html", b"<head", b"<body")),
        "json": text.startswith(b"{"),
        "msgpack": start[:1] in b"\xdc\xdd\xde\xdf" or b"\x80" <= start[:1] <= b"\x9f",
    }
    return next((name for name, seen in signs.items() if seen), "unknown")


def check_magic(start: bytes) -> None:
    """Raise unless a file starts as ours do."""
    kind = sniff(start)
    if kind == "pytree":
        return
    wrong = sum(ours != theirs for ours, theirs in zip(MAGIC, start, strict=False))
    if start and wrong <= len(start[: len(MAGIC)]) // 8:
        raise CorruptFileError("the file's marker is damaged or cut short; restore it from a copy")
    raise (ForeignFileError if start else EmptyFileError)(_ADVICE[kind])
