"""What becomes of each array: its framework, its dtype and its device."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._base.array import Array
from ..._base.errors import StructureError, invalid
from ..._base.placeholder import Placeholder, StoredType
from ..._document.layouts import ArrayLayout
from ..._objects.object_types import is_by_trust
from ..._trust.finder import Unknown
from ..._types.declarations import ArrayType
from .missing import other_kind
from .resolver import Resolver, upgrades_for


class Target(NamedTuple):
    """The framework, device and dtype that a template asks for an array; `None` means as saved."""

    framework: str | None = None
    device: Any = None
    dtype: str | None = None

    def changes_framework(self, layout: ArrayLayout) -> bool:
        """Tell whether the load converts an array to another framework, as from torch to JAX."""
        return self.framework not in (None, layout.type and layout.type.framework)


AS_SAVED = Target()


class Destination(NamedTuple):
    """The options of a load that apply to all its arrays, and take priority over a template.

    Attributes:
        framework: `arrays=`.
        device: `device=`.
        assembling: Sharded arrays are to be joined, rather than described.
        lazy: Arrays are to stay unread, unless a plugin needs them to build a value.
    """

    framework: str | None = None
    device: Any = None
    assembling: bool = False
    lazy: bool = False

    def overrule(self, target: Target, pinned: bool) -> Target:
        """Return `target` with the user's `arrays=` and `device=` options applied.

        These options override the framework and device taken from `like=`.

        `pinned` means that the array is inside a plugin's payload or context, where `arrays=` does
        not apply.
        """
        frameworks = (self.framework, target.framework)
        device = self.device
        if device is None and (None in frameworks or frameworks[0] == frameworks[1]):
            # Use the template's device only within its own framework, as another could not
            # interpret it.
            device = target.device
        framework = target.framework if pinned else self.framework or target.framework
        return Target(framework, device, target.dtype)


class Conversion(NamedTuple):
    """How to build the live arrays for one stored layout and one `Target`.

    Attributes:
        declaration: The type to make; `None` for a plain `Array`, or a placeholder.
        saved_as: The arrays' type in the file, unless they change framework.
        upgrades: The steps from that type's version to today's.
        device: What to pass to `from_array`.
        dtype: What to cast to first, if anything.
    """

    declaration: ArrayType | None
    saved_as: StoredType | None
    upgrades: list[Callable[[Array], Array]]
    device: Any
    dtype: str | None

    @property
    def changes_framework(self) -> bool:
        """Whether the arrays are loaded into a different framework than the one that saved them."""
        return self.declaration is not None and self.saved_as is None

    @property
    def copies(self) -> bool:
        """Whether the load must give each array its own memory, instead of making views."""
        return self.dtype is not None or not (self.declaration is None or self.declaration.views)

    @property
    def can_unstack(self) -> bool:
        """Whether many small arrays can be built as one stacked array, and then split apart."""
        is_as_saved = self.dtype is None and not self.upgrades
        return is_as_saved and self.declaration is not None and self.declaration.unstack is not None

    def prepare(self, array: Array) -> Array:
        """Migrate an array that an older plugin version saved, and apply any requested cast."""
        for upgrade in self.upgrades:
            array = upgrade(array)
        if self.dtype is not None and self.declaration and self.declaration.cast:
            array = self.declaration.cast(array, self.dtype)
        return array

    def finish(self, array: Array) -> Any:
        """Convert raw array data to a NumPy array, a torch tensor or the like.

        Any dtype cast must already have been applied.
        """
        if self.declaration is not None:
            return self.declaration.from_array(array, self.device)
        return array if self.saved_as is None else Placeholder("array", self.saved_as, array)


def conversion_for(
    layout: ArrayLayout, target: Target, resolver: Resolver
) -> tuple[Conversion, Unknown | None]:
    """Work out which array type, dtype and device a stored array should be loaded as.

    The second result is an `Unknown` if the array's type is not available.
    """
    saved_as, unknown, upgrades = layout.type, None, []
    declaration: Any = None
    if target.framework is not None and target.changes_framework(layout):
        declaration, saved_as = resolver.array_type(target.framework), None
    elif saved_as is not None:
        if is_by_trust(saved_as):
            raise invalid(f"{saved_as.label} is stored as the wrong kind")
        declaration = resolver.resolve(saved_as)
        if isinstance(declaration, Unknown):
            declaration, unknown = None, declaration
        elif isinstance(declaration, ArrayType):
            upgrades = upgrades_for(declaration, saved_as)
        else:
            raise other_kind(declaration, "an array")
    if target.dtype is not None and unknown is None and not (declaration and declaration.cast):
        raise StructureError(
            f"{declaration or 'an array of no framework'} cannot be cast to {target.dtype}; "
            "choose a framework that can, with arrays="
        )
    return Conversion(declaration, saved_as, upgrades, target.device, target.dtype), unknown
