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
    """What a template asks of an array. `None` leaves each as it was saved."""

    framework: str | None = None
    device: Any = None
    dtype: str | None = None

    def changes_framework(self, layout: ArrayLayout) -> bool:
        """Tell whether this is another framework than the one that saved an array."""
        return self.framework not in (None, layout.type and layout.type.framework)


AS_SAVED = Target()


class Destination(NamedTuple):
    """What a load asks of all its arrays, which overrules a template.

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
        """Combine this with a template's wish. A `pinned` array is one that a plugin wants back."""
        frameworks = (self.framework, target.framework)
        device = self.device
        if device is None and (None in frameworks or frameworks[0] == frameworks[1]):
            device = target.device  # A template's device is in its own framework's terms.
        framework = target.framework if pinned else self.framework or target.framework
        return Target(framework, device, target.dtype)


class Conversion(NamedTuple):
    """How to make the arrays of one layout and one target.

    Attributes:
        declaration: The type to make; `None` for a plain `Array`, or a placeholder.
        saved_as: Their type in the file, unless they change framework.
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
        """Whether the arrays leave their info and their attributes behind."""
        return self.declaration is not None and self.saved_as is None

    @property
    def copies(self) -> bool:
        """Whether each array gets memory of its own, however it overlaps or repeats itself."""
        return self.dtype is not None or not (self.declaration is None or self.declaration.views)

    @property
    def can_unstack(self) -> bool:
        """Whether many arrays can be made as one, and then split."""
        is_as_saved = self.dtype is None and not self.upgrades
        return is_as_saved and self.declaration is not None and self.declaration.unstack is not None

    def prepare(self, array: Array) -> Array:
        """Upgrade and cast a loaded array."""
        for upgrade in self.upgrades:
            array = upgrade(array)
        if self.dtype is not None and self.declaration and self.declaration.cast:
            array = self.declaration.cast(array, self.dtype)
        return array

    def finish(self, array: Array) -> Any:
        """Make the value of a prepared array."""
        if self.declaration is not None:
            return self.declaration.from_array(array, self.device)
        return array if self.saved_as is None else Placeholder("array", self.saved_as, array)


def conversion_for(
    layout: ArrayLayout, target: Target, resolver: Resolver
) -> tuple[Conversion, Unknown | None]:
    """Return a conversion, and an `Unknown` if it can only make placeholders."""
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
