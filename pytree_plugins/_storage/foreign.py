"""Say what a file is when it is not one of ours, and how to read each other format."""

import re

from .._base.errors import CorruptFileError, EmptyFileError, ForeignFileError
from .framing import MAGIC

_OPEN = "read it with pt.open_tree, or convert it with `pytree-plugins convert SOURCE TARGET`"
_ADVICE = {
    "empty": "the file is empty, so whatever wrote it did not finish; use an earlier copy",
    "torch": f"this is a PyTorch file, written by torch.save; {_OPEN}",
    "npz": f"this is a NumPy .npz archive; {_OPEN}",
    "zip": "this is a zip archive; unpack it first",
    "npy": f"this is a NumPy .npy file; {_OPEN}",
    "safetensors": f"this is a safetensors file; {_OPEN}",
    "pickle": f"this is a pickle, which can run code and is never loaded here; {_OPEN}",
    "gzip": "this is gzip-compressed data; decompress it first, or pass gzip.open(path)",
    "compressed": f"this is compressed data, such as joblib writes; decompress it, or {_OPEN}",
    "tar": f"this is a tar archive; unpack it first, or if an early torch.save wrote it, {_OPEN}",
    "old joblib": f"this is a compressed file of joblib before 0.10; {_OPEN}",
    "json": f"this is JSON text; if it is the index of a model's shards, {_OPEN}",
    "msgpack": f"this may be plain msgpack, as flax writes; if so, {_OPEN}",
    "unknown": "this is not a pytree-plugins file: it does not start with the marker",
    # Directories that `open_tree` reads.
    "dcp": f"this is a checkpoint of torch.distributed.checkpoint (DCP); {_OPEN}",
    "orbax": f"this is an orbax checkpoint; {_OPEN}",
    "weights": "this is a model's folder as Hugging Face's libraries write it, with safetensors "
    f"or other weights files; {_OPEN}",
}
"""The advice for a user who gives `load` a format that only `open_tree` can read."""

UNREADABLE = {
    "lfs": "this is a Git LFS pointer, not the file itself; run `git lfs pull`",
    "html": "this is an HTML page, perhaps an error or a login page saved by a download; "
    "download the file again",
    "hdf5": "this is an HDF5 file; read it with h5py",
    "gguf": "this is a GGUF file; read it with the gguf package",
    "keras": "this is a Keras model (.keras); read it with keras.saving.load_model",
    "torchscript": "this is a TorchScript program; read it with torch.jit.load, and save its "
    "state_dict() instead",
    "pt2": "this is a program of torch.export (.pt2); read it with torch.export.load",
    "equinox": "this is a series of .npy arrays with no names, as Equinox writes them (.eqx); read "
    "it with equinox.tree_deserialise_leaves, or by calling numpy.load on the open file repeatedly",
    "zarr": "this is a zarr store; read it with the zarr package",
    "tensorflow": "this is a TensorFlow checkpoint or SavedModel; read it with TensorFlow",
    "tflite": "this is a TensorFlow Lite model; read it with LiteRT",
    "onnx": "this may be an ONNX model; if so, read it with onnx_ir.load",
    "parquet": "this is a Parquet file; read it with pandas or pyarrow",
    "arrow": "this is an Arrow (Feather) file; read it with pandas or pyarrow",
}
"""The formats that are recognized only to be refused, with what to do instead."""

# Pickle protocols 0 and 1 have no header, so match the opcodes that start a container or an object.
_PICKLE = (
    rb"\x80[\x02-\x05]|[]}]q[\0\1]|\(*(\([dl]p\d|c[\w.]+\n\w+\n)"
    rb"|\(+([ILF][-\d.e]+L?\n|(V.*|S['\"].*)\np\d|[KMJGXUN]|[]}]q)"
)
# The magic bytes of zlib, bz2, xz, lzma, lz4 and zstd.
_COMPRESSED = rb"x[\x01\x5e\x9c\xda]|BZh|\xfd7zXZ|]\0\0|\x04\"M\x18|\(\xb5/\xfd"
# A file from before torch 1.6 starts with a pickled magic number, in binary or in text.
_TORCH_LEGACY_MAGICS = (b"\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", b"L119547037146038801333356L")
# An ONNX model starts with its IR version, and then one of the fields that may follow that.
_ONNX = rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]"

# A zip archive's format is the first of these whose pattern matches a member's name.
_ZIP_MEMBERS = {
    "torchscript": r"(?s)[^/]+/code/.*|.*constants\.pkl",
    "pt2": r"([^/]+/)?(archive_format|serialized_exported_program\.json|data/weights/.*)",
    "torch": r"[^/]*/data\.pkl",
    "keras": r"model\.weights\.(h5|npz)",
    "zarr": r"\.zgroup|\.zarray|zarr\.json",
    "npz": r".*\.npy",
}


def sniff(start: bytes) -> str:
    """Name a file's format from its first few hundred bytes."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    is_zip = start.startswith(b"PK")
    member = start[30 : 30 + int.from_bytes(start[26:28], "little")] if is_zip else b""
    signs = {
        "pytree": start.startswith(MAGIC),
        "empty": not start,
        # safetensors has no magic bytes: it starts with a size, and then JSON.
        "safetensors": start[4:9] == b"\0\0\0\0{",
        "torch": any(magic in start[:32] for magic in _TORCH_LEGACY_MAGICS),
        "keras": member == b"metadata.json" and b"keras_version" in start,
        # An empty zip archive, which is what `np.savez` writes for no arrays.
        "npz": start.startswith(b"PK\5\6"),
        "zip": is_zip,
        "tar": start[257:262] == b"ustar",
        "old joblib": start.startswith(b"ZF0x"),
        "npy": start.startswith(b"\x93NUMPY"),
        "pickle": re.match(_PICKLE, start) is not None,
        "gzip": start.startswith(b"\x1f\x8b"),
        "compressed": re.match(_COMPRESSED, start) is not None,
        "hdf5": start.startswith(b"\x89HDF"),
        "gguf": start.startswith(b"GGUF"),
        "tflite": start[4:8] == b"TFL3",
        "parquet": start.startswith(b"PAR1"),
        "arrow": start.startswith(b"ARROW1"),
        "onnx": re.match(_ONNX, start) is not None,
        "lfs": text.startswith(b"version https://git-lfs"),
        "html": text.startswith(b"<") and any(t in text for t in (b"html", b"<head", b"<body")),
        "json": text.startswith(b"{"),
        "msgpack": start[:1] in b"\xdc\xdd\xde\xdf" or b"\x80" <= start[:1] <= b"\x9f",
    }
    kind = next((name for name, seen in signs.items() if seen), "unknown")
    return sniff_zip([member.decode("latin1")]) if kind == "zip" else kind


def sniff_zip(members: list[str]) -> str:
    """Identify a zip archive's format from the names of its members."""
    return first_that_matches(_ZIP_MEMBERS, members) or "zip"


def first_that_matches(patterns: dict[str, str], names: list[str]) -> str | None:
    """Return the first format in `patterns` whose regular expression matches one of `names`."""
    for kind, pattern in patterns.items():
        if any(re.fullmatch(pattern, name, re.IGNORECASE) for name in names):
            return kind
    return None


def advice_on(kind: str) -> str:
    """Return the message that tells a user what format a file has, and how to read it."""
    return _ADVICE.get(kind) or UNREADABLE[kind]


def check_magic(start: bytes) -> None:
    """Raise an error unless `start` begins with this library's magic bytes.

    If the file has another known format, the error names that format.
    """
    kind = sniff(start)
    if kind == "pytree":
        return
    wrong = sum(ours != theirs for ours, theirs in zip(MAGIC, start, strict=False))
    if start and wrong <= len(start[: len(MAGIC)]) // 8:
        raise CorruptFileError("the file's marker is damaged or cut short; restore it from a copy")
    raise (ForeignFileError if start else EmptyFileError)(advice_on(kind))
