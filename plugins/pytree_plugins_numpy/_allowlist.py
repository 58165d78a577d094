"""What `trust="numpy"` covers: ufuncs, pure functions of arrays, and polynomials."""

import pytree_plugins as pt

from ._reviewed import NAMES

ALLOWLIST = pt.Allowlist("numpy", names=NAMES.split())
