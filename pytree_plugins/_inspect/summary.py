"""`inspect`: what a file holds, from its document alone."""

from collections.abc import Mapping
from typing import Any

from .._base.keys import bare
from .._base.limits import Limits
from .._base.locks import cached_property
from .._base.placeholder import StoredType
from .._base.scalars import BUILTIN_OF_NAME
from .._base.signals import interruptible
from .._base.text import brief
from .._document import graph
from .._document.document import Document
from .._document.entries import entries_in, kind_of
from .._document.labels import paths_to, preview, shown_keys
from .._document.wire import DICT, OMITTED
from .._load.adapt.keys import build_without_arrays
from .._load.checkpoint import open_checkpoint
from .._load.options import Request
from .._load.resolve.resolver import Resolver
from .._objects.object_types import exact_names, is_by_trust, name_in, needs_of
from .._objects.trust import Trust, Trusted
from .._storage.locations import Location
from .._trees.core_types import CORE_CLASS_OF_NAME
from .._trees.nodes import Walker
from .._trust.callables import callables_given_to_code
from .._types.classes import imported_class
from .._types.registry import Registry
from . import rendering
from .outline import Item, outline


def _imported_class(stored: StoredType) -> type | None:
    return None if stored.qualname is None else imported_class(*name_in(stored))


class Summary:
    """What `inspect` found. It prints as a tree, and shows as a collapsible one in a notebook.

    Attributes:
        file_bytes: The size of the file; for a directory, of its index.
        uncompressed_bytes: About what it would be without compression; `None` if it has none.
    """

    def __init__(
        self,
        document: Document,
        registry: Registry | None,
        trust: Trusted,
        file_bytes: int,
        uncompressed_bytes: int | None = None,
    ) -> None:
        self._document, self._registry = document, registry
        self._request = Request(trust=Trust(trust))
        self.file_bytes, self.uncompressed_bytes = file_bytes, uncompressed_bytes

    @cached_property
    def metadata(self) -> Any:
        """The file's metadata.

        Reading it loads a plugin only if the metadata holds that plugin's type.
        """
        resolver = Resolver(Walker(self._registry), self._document, self._request)
        return build_without_arrays(self._document.metadata, resolver)

    @cached_property
    def items(self) -> list[Item]:
        """An `Item` for every value in the file, each container before its children."""
        return outline(self._document)

    @cached_property
    def plugins(self) -> dict[str, list[str]]:
        """The type names that need a plugin to load, grouped by the plugin's package.

        Each key is the package's name and version, such as `"my-plugin 1.2"`.
        """
        plugins: dict[str, list[str]] = {}
        for stored in self._document.types:
            is_own = stored.name in BUILTIN_OF_NAME or stored.name in CORE_CLASS_OF_NAME
            if not is_own and not is_by_trust(stored):
                plugins.setdefault(stored.origin, []).append(stored.label)
        return plugins

    @cached_property
    def needs_trust(self) -> list[str]:
        """The dotted names that must be passed as `trust=` to load this file."""
        document = self._document
        names = exact_names(need for stored in document.types for need in needs_of(stored))
        # Without plugins, only the file's own `callables` list says that a declared type is
        # callable. That list may be missing or false, so also search the table.
        everything = graph.stretches(document.table, bytearray(b"\1") * len(document.table.runs))
        found = callables_given_to_code(document.table, everything, _imported_class, is_by_trust)
        return sorted({*names, *document.callables, *(stored.label for stored in found)})

    @cached_property
    def placeholders(self) -> list[tuple[tuple[Any, ...], str]]:
        """The path and the description of each value that the save left out of the file."""
        tree = self._document.tree
        omitted = {entry.number: entry.value for entry in entries_in(tree, OMITTED)}
        return [(path, omitted[number]) for number, path in paths_to(tree, omitted).items()]

    def render(self, *, depth: int | None = None, width: int = 80) -> str:
        """Return an outline of the checkpoint as text.

        The outline shows `depth` levels, or is cut to a readable size if `depth` is `None`.
        """
        return rendering.as_text(self.items[0], self._facts(), depth, width)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return rendering.as_html(self.items[0], self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        facts = [("file", rendering.size(self.file_bytes))]
        if self.uncompressed_bytes is not None:
            facts = [
                (
                    "file",
                    f"{facts[0][1]}, compressed from {rendering.size(self.uncompressed_bytes)}",
                )
            ]
        if files := self._document.segment_files:
            size = rendering.size(sum(self._document.buffers.segment_sizes[n] for n in files))
            facts = [("file", f"{facts[0][1]}, and {size} of arrays in {len(files):,} more")]
        metadata = self._document.metadata
        if kind_of(metadata) == DICT:
            pairs = zip(shown_keys(metadata), metadata.children, strict=True)
            facts += [("metadata", f"{brief(bare(k))}: {preview(v)}") for k, v in pairs]
        elif metadata is not None:
            facts.append(("metadata", preview(metadata)))
        facts += [("needs", f"{who}: {', '.join(names)}") for who, names in self.plugins.items()]
        facts += [("trust", name) for name in self.needs_trust]
        return facts + [("omitted", rendering.omission(*item)) for item in self.placeholders]


@interruptible
def inspect(
    source: Location,
    *,
    trust: Trusted = (),
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> Summary:
    """Describe what a checkpoint contains, without loading its arrays or running any code.

    Args:
        source: A path, a URL, a binary file object, or a sharded checkpoint's directory.
        trust: Only for objects in the `metadata`, which otherwise become placeholders.
        limits: A `Limits` object that replaces the default size limits.
        storage_options: Passed to fsspec, for a URL.
        registry: The declarations to use instead of the default ones.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.save({"sizes": (2, 3)}, "run.pytree", metadata={"step": 100})
        >>> summary = pt.inspect("run.pytree")
        >>> summary.metadata, summary.needs_trust
        ({'step': 100}, [])
    """
    with open_checkpoint(source, limits, storage_options) as file:
        return Summary(file.document, registry, trust, file.size, file.uncompressed_size)
