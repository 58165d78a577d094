"""What `trust="sklearn"` covers: estimators, splitters, scorers, kernels, and what those hold."""

import pytree_plugins as pt

from ._reviewed import NAMES

ALLOWLIST = pt.Allowlist("sklearn", names=NAMES.split())
