"""What `trust="torch"` covers: layers, losses, activations, optimizers and schedulers."""

import pytree_plugins as pt

from ._reviewed import NAMES

ALLOWLIST = pt.Allowlist("torch", names=NAMES.split())
