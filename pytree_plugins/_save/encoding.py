"""Turn a tree into a document and its segments, in as many walks as that takes."""

from typing import Any, NamedTuple

from .._base.errors import PytreeError
from .._base.keys import Part
from .._base.limits import Limits, limits_or_default
from .._document import wire
from .._document.document import Document
from .._document.scheduling import schedule
from .._document.traversal import paths_to, reachable
from .._objects.object_types import TrustRequirement, is_by_trust
from .._objects.trust import Trust, Trusted
from .._storage.writer import Segment
from .._trees.nodes import Walker
from .._trees.ordering import Omit
from .._trust.callbacks import called_during_load
from .._types.registry import Registry
from .encoder import Encoder
from .problems import Problems
from .refusals import called_by_the_load


class Encoded(NamedTuple):
    """A document, its segments, the features that it uses, and what to warn of."""

    document: bytes
    segments: list[Segment]
    features: list[str]
    warnings: list[str]


class Encoding:
    """One tree, with the options of a save that say what may be stored."""

    def __init__(
        self,
        tree: Any,
        *,
        metadata: Any = None,
        omit: Omit = None,
        trust: Trusted = (),
        limits: Limits | None = None,
        registry: Registry | None = None,
    ) -> None:
        if omit is not None and not callable(omit):
            raise TypeError("omit= takes a predicate, such as callable")
        self._tree, self._metadata, self._omit = tree, metadata, omit
        self._trust, self._limits = Trust(trust), limits_or_default(limits)
        self._walker = Walker(registry)

    def encoded(self) -> Encoded:
        """Return the result. No array's bytes are read until a segment is asked for its parts."""
        encoded, problems = self._encode(every_problem=False)
        if encoded is None:
            raise problems.as_one()
        return encoded

    def problems(self) -> list[PytreeError]:
        """Return every reason why there is no result."""
        return list(self._encode(every_problem=True)[1])

    def _encoder(self, every_problem: bool, with_runs: bool) -> Encoder:
        return Encoder(
            self._walker, self._omit, self._trust, self._limits, every_problem, with_runs
        )

    def _encode(
        self, *, every_problem: bool, with_runs: bool = True
    ) -> tuple[Encoded | None, Problems]:
        encoder = self._encoder(every_problem, with_runs)
        result = encoder.encode(self._tree, self._metadata)
        # Only now is it known which objects share their dict of state, and must keep it whole.
        if result is not None and (shared := encoder.shared_states()):
            encoder = self._encoder(every_problem, with_runs)
            encoder.objects.shared_states = shared
            result = encoder.encode(self._tree, self._metadata)
        problems = encoder.problems
        if result is not None and encoder.entries.has_links:
            problems += self._cycles_that_cannot_load(result[0], encoder)
        if result is not None:
            for need, path in self._called_by_the_load(result[0], encoder).items():
                problems.append(called_by_the_load(need, encoder.objects.policy).at(path))
        if (result is None or problems) and encoder.surveyor.has_begun:
            # Single entries decide what is wrong, and in which order to say it.
            del encoder, result
            return self._encode(every_problem=every_problem, with_runs=False)
        if result is None or problems:
            problems.advise_trust(self._all_lacking, encoder.objects.policy)
            return None, problems
        features = {
            wire.COLUMNS: encoder.entries.has_runs,
            wire.SHARD_TABLES: encoder.entries.has_shard_tables,
            wire.RANK_COPIES: encoder.entries.has_rank_copies,
            wire.CYCLES: encoder.entries.has_links,
            wire.OBJECTS: any(map(is_by_trust, encoder.types.listed)),
        }
        used = [feature for feature, is_used in features.items() if is_used]
        return Encoded(*result, used, encoder.types.warnings), problems

    def _cycles_that_cannot_load(self, packed: bytes, encoder: Encoder) -> list[PytreeError]:
        place: list[Part] = []
        try:
            document = Document(packed, self._limits)
            for root, place in [(document.tree, []), (document.metadata, [Part("metadata")])]:  # noqa: B007
                schedule(root, reachable([root]), encoder.types.declarations, self._limits)
        except PytreeError as error:
            return [error.at(place)]
        return []

    def _all_lacking(self) -> set[TrustRequirement]:
        """Walk on into what is not trusted, so that one error can ask for all that it holds."""
        encoder = self._encoder(every_problem=True, with_runs=False)
        encoder.objects.is_lenient = True
        result = encoder.encode(self._tree, self._metadata)
        return encoder.objects.lacking.union(
            self._called_by_the_load(result[0], encoder) if result else ()
        )

    def _called_by_the_load(self, packed: bytes, encoder: Encoder) -> dict[TrustRequirement, Any]:
        """Return a path for each callable that needs its exact name, because of where it is."""
        if not (needs := encoder.objects.call_needs):
            return {}
        document = Document(packed, self._limits)
        called = called_during_load(document, encoder.types.declarations.get)
        parts = {needs[stored]: part for stored, part in called.items() if stored in needs}
        paths = paths_to(document.tree, parts.values())
        return {need: paths.get(part, ()) for need, part in parts.items()}
