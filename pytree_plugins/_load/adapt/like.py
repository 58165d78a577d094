"""The stage for `like=`: check a stored tree against a template, and take what the file lacks."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

from ..._base.array import ArraySpec, describe
from ..._base.keys import where
from ..._base.text import brief
from ..._base.trampoline import Recursion
from ..._document import graph, wire
from ..._document.entries import Entry, add_entry, array_of, is_container, kind_of
from ..._document.labels import description
from ..._trees.nodes import Node
from ..options import Request
from ..resolve.conversions import AS_SAVED, Target
from ..resolve.resolver import Resolver
from ..subtree import Subtree
from .keys import KeyFinder
from .matcher import Matcher
from .mismatch_report import MismatchReport
from .specs import Verdict, accepts, compare, is_array_like, spec_of
from .static_from_template import Borrowed


class _LaterCheck(NamedTuple):
    """A leaf, such as a sparse array, whose shape can be checked only after it is built."""

    path: tuple[Any, ...]
    number: int
    spec: ArraySpec


class Fitted(NamedTuple):
    """The result of matching a stored tree with a `like=` template.

    Attributes:
        tree: The stored tree, with the template's code and, unless `strict`, the template's keys.
        resolver: A resolver that knows which of the template's classes stand for which stored ones.
        targets: Where the template wants each array, by its number.
        later: The leaves to check once they are built.
        unchecked: A line for each node of an unknown type.
        borrowed: The untrusted data that the template has supplied.
    """

    tree: Subtree
    resolver: Resolver
    targets: Mapping[int, Target]
    later: Sequence[_LaterCheck]
    unchecked: Sequence[str]
    borrowed: Sequence[Borrowed]

    def check_leaves(self, built: Any) -> None:
        """Check the shapes of sparse arrays against `like=`, after they have been loaded."""
        report = MismatchReport("template", lines=list(self.unchecked))
        for path, number, spec in self.later:
            found = spec_of(built[number], self.resolver.walker)
            if found is not None and not accepts(spec, found.dtype, found.shape):
                shapes = describe(found.dtype, found.shape), describe(spec.dtype, spec.shape)
                report.differ(path, *shapes)
        report.raise_or_warn()


def fit(tree: Subtree, request: Request, resolver: Resolver, keys: KeyFinder) -> Fitted:
    """Check a stored tree against the `like=` template, and raise if they do not match."""
    matcher = _TemplateMatcher(tree, request, resolver, keys)
    fitted = matcher.tree.at(matcher.match(request.like))
    matcher.report.raise_or_warn()
    # Containers in a cycle were replaced by edited copies, so point the cycle's references at the
    # copies.
    if matcher.changed:
        cyclic = graph.on_cycles(tree.table, tree.root.number)
        fitted = fitted.redirected({n: new for n, new in matcher.changed.items() if n in cyclic})
    checks = matcher.later, matcher.unchecked, matcher.borrowed
    return Fitted(fitted, matcher.resolver, matcher.targets, *checks)


class _TemplateMatcher(Matcher):
    def __init__(
        self, tree: Subtree, request: Request, resolver: Resolver, keys: KeyFinder
    ) -> None:
        super().__init__(tree, resolver, keys, MismatchReport("template", request.strict))
        self._request = request
        self._copies: dict[tuple[int, Target], Entry] = {}
        self.targets: dict[int, Target] = {}
        self.later: list[_LaterCheck] = []
        self.unchecked: list[str] = []

    def fit_other(self, stored: Any, template: Any, is_node: bool) -> Recursion[Any]:
        if is_container(stored) and self.class_of(stored) is None:
            # The container's type is unknown. Leave that to the planning stage, whose error says
            # more than "mismatch".
            self.unchecked.append(f"{where(self.path)}: {description(stored)} is unknown here")
            return stored
        return (yield from super().fit_other(stored, template, is_node))

    def keys_may_differ(self, stored: Entry, template: Any) -> bool:
        """Tell whether `template` is an empty mapping that may match any saved keys.

        An empty mapping can be in a template just to supply code, such as a `defaultdict`'s
        factory.
        """
        is_empty = isinstance(template, Mapping) and not template
        return is_empty and stored.kind == wire.NODE and self.needs_template(stored.static)

    def finish(self, stored: Entry, template: Any, node: Node, fitted: Entry) -> Entry:
        self.scalar_rows.allow(stored.shape, node)
        return fitted

    def fit_leaf(self, stored: Any, template: Any) -> Any:
        array, spec = array_of(stored), self.spec_of(template)
        if spec is None:
            if array is not None and not (isinstance(template, Number) and not array.layout.shape):
                self.report.differ(self.path, description(stored), brief(template))
        elif array is not None:
            dtype, shape = array.layout.dtype, array.layout.shape
            verdict = compare(spec, dtype, shape, self._request)
            if verdict not in (Verdict.SAME, Verdict.CAST):
                self.report.add_array(verdict, self.path, dtype, shape, spec)
                return self.live(template)
            cast_to = spec.dtype if verdict is Verdict.CAST else None
            return self._placed(stored, Target(spec.framework, spec.device, cast_to))
        elif kind_of(stored) == wire.LEAF and is_array_like(self.resolver.resolve(stored.type)):
            self.later.append(_LaterCheck(tuple(self.path), stored.number, spec))
        elif spec.shape or not issubclass(self.class_of(stored) or object, Number):
            self.report.differ(self.path, description(stored), describe(spec.dtype, spec.shape))
        return stored

    def _placed(self, stored: Entry, target: Target) -> Entry:
        """Record the framework, device and dtype that `like=` requests for an array.

        A shared array is duplicated only if the template asks for it in two different forms.
        """
        array = stored.static if stored.kind == wire.ATTRIBUTED else stored
        if target == AS_SAVED or self.targets.setdefault(array.number, target) == target:
            return stored
        if (array.number, target) not in self._copies:
            self._copies[array.number, target] = add_entry(self.table, array.shape, [array.value])
        copy = self._copies[array.number, target]
        self.targets[copy.number] = target
        return copy if stored is array else self.with_parts(stored, copy, stored.attributes)
