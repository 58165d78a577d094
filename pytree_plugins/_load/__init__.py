"""From an open file to a live tree. `pipeline.py` shows the stages."""

from .._base.lazy_names import lazy_names

# `__init__.pyi` lists the stages that only some options need. Importing them, and the walk of a
# save that upgrades use, would add a tenth to a process's first load.
__getattr__ = lazy_names(__name__)[0]
