"""From an open file to a live tree. `pipeline.py` shows the stages."""

import lazy_loader

from .._base.signals import deferring

# `__init__.pyi` lists the stages that only some options need. Importing them, and the walk of a
# save that upgrades use, would add a tenth to a process's first load.
__getattr__ = deferring(lazy_loader.attach_stub(__name__, __file__)[0])
