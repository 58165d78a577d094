"""A load, stage by stage: select, upgrade, rename, fit to the template, resolve, read, build.

The first five take a stored tree, and give a stored tree or a plan. None changes what it is given,
so one parsed document serves any number of loads. Upgrades take live values, so that stage borrows
the last three for the nodes that are outdated. A load of all of a tree, as it is, needs only those
three, and they then take its runs a column at a time.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from .._base.errors import UnknownTypeError
from .._document.stored import AnyArray, Stored, StoredNode
from .._trees.nodes import Walker
from .adapt.keys import KeyFinder
from .adapt.matcher import Fitted, fit
from .adapt.renaming import rename
from .adapt.selecting import as_path, select
from .adapt.static_from_template import check_borrowed
from .adapt.template_parts import classes_in
from .adapt.upgrading import upgrade
from .arrays.reading import read_arrays
from .build import build
from .checkpoint import OpenCheckpoint
from .options import Request
from .progress import ProgressReporter
from .resolve.conversions import Destination, Target
from .resolve.planning import Plan, resolve
from .resolve.resolver import Resolver
from .subtree import Subtree


class Pipeline:
    """One load from an open checkpoint. `classes` are those of the caller's state, if any."""

    def __init__(
        self, file: OpenCheckpoint, request: Request, classes: Iterable[type] = ()
    ) -> None:
        self.file, self.request = file, request
        walker = Walker(request.registry)
        templates = classes if request.like is None else classes_in(request.like, walker)
        self.resolver = Resolver(walker, file.document, request, templates)
        # The document's own containers last as long as the file; those that stages make do not.
        self.file_keys = KeyFinder(self.resolver, file.key_indexes)
        self.keys = KeyFinder(self.resolver)
        self.reporter = ProgressReporter(request.progress)
        self.destination = Destination(request.arrays, request.device, file.shards is not None)
        if request.arrays is not None:
            self.resolver.array_type(request.arrays)  # It is wrong even if there are no arrays.

    def load(self) -> Any:
        """Run every stage."""
        request = self.request
        if request.like is None and (request.cast or request.skip_mismatch):
            raise ValueError("cast= and skip_mismatch= go by a template, so they need like=")
        if (plan := self._plan_by_columns()) is not None:
            fitted = Fitted(plan.tree, {}, self.resolver)
        else:
            tree = self.select_and_rename(by_key=request.like is not None)
            fitted = fit(tree, request, self.resolver, self.keys)
            plan = self.plan(fitted.tree, fitted.targets, fitted.resolver)
        check_borrowed(fitted.borrowed, self._build_aside, self.resolver.walker)
        built = self.read_and_build(plan)
        fitted.check_leaves(built)
        self.reporter.finish()
        return fitted.tree.value_in(built)

    def _plan_by_columns(self) -> Plan | None:
        """Plan to build the file's runs whole, unless something has to go by single values."""
        request, document = self.request, self.file.document
        if as_path(request.select) or request.rename or request.like is not None:
            return None
        if request.arrays is not None or (tree := self.file.compact_tree()) is None:
            return None
        if any(map(self.resolver.untrusted, document.types)):  # Then nothing may be imported.
            return None
        plan = self.plan(tree, {}, self.resolver, keep_unknown=True)
        if plan.has_placeholders:
            return None
        self.reporter.expect(tree, document)
        return plan

    def select_and_rename(self, *, by_key: bool) -> Subtree:
        """Select, upgrade and rename. With `by_key`, the caller will go by today's keys too."""
        request, file = self.request, self.file
        tree, rest = self.select_until_outdated(as_path(request.select))
        tree = file.for_one_load(tree)
        self.reporter.expect(tree, file.document)
        if rest or by_key or request.rename:
            tree = upgrade(tree, self.resolver, self._build_now, whole=file.is_stream)
            tree, _ = select(tree, rest, self.keys)
        return rename(tree, request.rename, self.keys, file.limits)

    def select_to_view(self, steps: tuple[Any, ...]) -> Subtree:
        """Select a value to look at, which is not built, unless it or a node above is outdated."""
        tree, rest = self.select_until_outdated(steps)
        if isinstance(tree.root, StoredNode) and self.resolver.is_outdated(tree.root.type):
            tree = upgrade(
                self.file.for_one_load(tree), self.resolver, self._build_now, whole=False
            )
            tree, _ = select(tree, rest, KeyFinder(self.resolver))
        return tree

    def select_until_outdated(self, steps: tuple[Any, ...]) -> tuple[Subtree, tuple[Any, ...]]:
        """Follow a path as far as the first outdated node; return that, and the steps left."""
        root = Subtree(self.file.document.tree, (), self.file.document.has_cycles)
        return select(root, steps, self.file_keys, self.resolver.is_outdated)

    def plan(
        self,
        tree: Subtree,
        targets: Mapping[AnyArray, Target],
        resolver: Resolver,
        *,
        destination: Destination | None = None,
        keep_unknown: bool = False,
        keep_code: bool = False,
    ) -> Plan:
        """Find every type that the tree needs, and settle what becomes of each array."""
        parts = self.file.document.reachable(tree.root)
        keep_unknown = keep_unknown or self.request.unknown == "keep"
        return resolve(
            tree,
            parts,
            resolver,
            destination or self.destination,
            targets,
            keep_unknown=keep_unknown,
            keep_code=keep_code,
        )

    def read_and_build(self, plan: Plan) -> dict[Stored, Any]:
        """Return the live value of each stored one."""
        return build(plan, read_arrays(self.file, plan, self.request, self.reporter))

    def _build_aside(self, tree: Subtree) -> Any:
        """Build a value only to look at it, leaving a stream for the load itself."""
        plan = self.plan(tree, {}, self.resolver, destination=Destination(), keep_unknown=True)
        if plan.conversions and self.file.is_stream:
            problem = "arrays in an untrusted context cannot be checked in a stream; add trust="
            raise UnknownTypeError(problem).at(tree.path)
        return tree.value_in(self.read_and_build(plan) if plan.conversions else build(plan, ()))

    def _build_now(self, tree: Subtree) -> dict[Stored, Any]:
        """Build what upgrades need. Whatever is unknown, a template may yet supply or drop."""
        # An upgrade gets arrays of the framework that saved them, unless that takes an import
        # which `arrays=` was to spare. They are converted and moved afterwards.
        savers = {stored.framework for stored in self.file.document.types if stored.framework}
        destination = self.destination._replace(
            framework=None if savers <= sys.modules.keys() else self.request.arrays,
            device=None if self.request.device is None else "cpu",
        )
        plan = self.plan(tree, {}, self.resolver, destination=destination, keep_unknown=True)
        return self.read_and_build(plan)
