"""Choose an export's format, and write a tree in it."""

from contextlib import ExitStack
from typing import Any, NamedTuple

from .._base.limits import Limits
from .._base.text import brief
from .._objects.code import holds_array
from .._objects.trust import Trusted
from .._save.api import save
from .._storage.places import NamedPlace
from .._storage.writer import Progress
from .._trees.nodes import Walker, is_ordinary
from .._types.registry import Registry
from . import editing, neutral
from .flattening import flat_arrays
from .lazy_arrays import leaves_once
from .libraries import ConversionError
from .numpy_files import write_npz
from .output import Output
from .shard_export import shard_bytes, write_safetensors
from .torch_export import write_torch

_FORMAT_OF_SUFFIX = {
    ".pytree": "pytree",
    ".safetensors": "safetensors",
    ".npz": "npz",
    ".pt": "torch",
    ".pth": "torch",
}
FORMATS = list(dict.fromkeys(_FORMAT_OF_SUFFIX.values()))
# Hugging Face's index has these totals, which describe the old shards and no later export.
_TOTALS_OF_AN_INDEX = ("total_size", "total_parameters")


class Export(NamedTuple):
    """The target and the options of one export, as `export_tree` documents them."""

    target: NamedPlace
    format: str | None
    max_shard_size: Any
    dtype: Any
    trust: Trusted
    compress: bool
    fsync: bool
    limits: Limits | None
    progress: Progress | None

    def checked(self) -> "Export":
        """Return a validated copy of these export options.

        A missing format is inferred from the target. An option that the format does not support
        raises an error.
        """
        format = _format_of(self.target, self.format)
        if self.compress and format != "pytree":
            raise ConversionError("only the pytree-plugins format can be compressed")
        if self.max_shard_size is not None and format != "safetensors":
            raise ConversionError("only safetensors can be split into shards")
        return self._replace(
            format=format,
            max_shard_size=None
            if self.max_shard_size is None
            else shard_bytes(self.max_shard_size),
            dtype=None if self.dtype is None else editing.float_dtype(self.dtype),
        )

    def write(self, tree: Any, metadata: Any, *, is_neutral: bool = False) -> list[str]:
        """Write the tree to the target file, and list whatever the file format could not hold.

        A tree that `is_neutral` has just been opened without plugins, and may be changed.
        """
        walker = Walker(Registry(discover=not is_neutral))
        with ExitStack() as stack:
            if not is_neutral and self._needs_neutral_copy(tree, walker):
                options: Any = {"trust": self.trust, "limits": self.limits}
                file = neutral.saved_to_temp_file(tree, stack, **options)
                options = {"registry": None} if self.format == "torch" else {}
                tree = stack.enter_context(neutral.opened(file, limits=self.limits, **options)).tree
            if self.format == "pytree":
                self._write_ours(tree, metadata, walker)
                return []
            return [f"not kept: {loss}" for loss in self._write_other(tree, metadata, walker)]

    def _needs_neutral_copy(self, tree: Any, walker: Walker) -> bool:
        """Tell whether a tree must be saved as a temporary checkpoint before being exported.

        The temporary checkpoint is a way to reach the arrays inside objects such as torch modules.

        That save also refuses an object that is not trusted, such as a torch module, whose weights
        would otherwise be left out.
        """
        if self.format == "pytree":
            return self.dtype is not None
        leaves = leaves_once(tree, walker.inside)
        return any(is_ordinary(type(leaf), walker) and holds_array(leaf) for leaf in leaves)

    def _write_ours(self, tree: Any, metadata: Any, walker: Walker) -> None:
        if self.dtype is not None:
            editing.cast_floats(tree, self.dtype, walker)
        save(
            tree,
            self.target,
            metadata=metadata,
            trust=self.trust,
            compress=self.compress,
            fsync=self.fsync,
            limits=self.limits,
            progress=self.progress,
        )

    def _write_other(self, tree: Any, metadata: Any, walker: Walker) -> list[str]:
        output = Output(self.target, self.fsync, self.progress)
        lost_metadata = [] if metadata is None else ["the metadata"]
        if self.format == "torch":
            return write_torch(tree, self.dtype, self.limits, output) + lost_metadata
        arrays, losses, has_torch = flat_arrays(tree, walker, self.dtype)
        if not arrays:
            raise ConversionError(f"the tree holds no array, and {self.format} holds nothing else")
        if self.format == "npz":
            write_npz(arrays, output)
            return losses + lost_metadata
        items = metadata.items() if isinstance(metadata, dict) else ()
        texts = {key: value for key, value in items if type(key) is type(value) is str}
        # Some releases of transformers refuse a safetensors file without `"format": "pt"`.
        if has_torch:
            texts = {"format": "pt"} | texts
        write_safetensors(arrays, texts, self.max_shard_size, output)
        is_kept = all(key in texts or key in _TOTALS_OF_AN_INDEX for key, _ in items)
        if not is_kept or not isinstance(metadata, dict | None):
            losses.append("metadata other than strings")
        return losses


def _format_of(target: NamedPlace, format: str | None) -> str:
    """Choose the export format from `format=` or the suffix. Raise if the two contradict."""
    by_suffix = _FORMAT_OF_SUFFIX.get(target.suffix)
    if format is None and by_suffix is None:
        raise ConversionError(
            f"cannot write {target.suffix or 'a name without a suffix'}; end the name of "
            f"{target.name} in {', '.join(_FORMAT_OF_SUFFIX)}, or choose one of these formats "
            f"with format= (--to): {', '.join(FORMATS)}"
        )
    if format not in (None, *FORMATS):
        raise ConversionError(f"format= takes one of {', '.join(FORMATS)}; not {brief(format)}")
    if format is not None and by_suffix not in (None, format):
        raise ConversionError(
            f"a file that ends in {target.suffix} must be in the {by_suffix} format, not {format}"
        )
    return str(format or by_suffix)
