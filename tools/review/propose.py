"""Propose the next additions to the reviewed lists, after an upgrade of a library.

`make review` applies the rules in this folder to the installed releases, and prints each name that
the rules cover and the shipped list lacks. Read that class's constructor, `__setstate__`,
`__reduce__` and `__del__`, or that function. If it opens a file or a connection, imports, compiles,
evaluates, unpickles or calls its arguments, add it to the rules' `excluding`. Then write the lists
with `make review REVIEW_OPTIONS=--write`.
"""

import argparse
import importlib
import pkgutil
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

DISTRIBUTIONS = {"torch": "torch", "numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn"}
ROOT = Path(__file__).parent.parent.parent
MODULE = '''\
"""The names of {package} that have been reviewed. `make review` writes this file."""

RELEASE = "{release}"
NAMES = """
{names}
"""
'''


def spellings(rules, name):
    """Return the names to ship for a class or a function. Public ones outlast a reorganization."""
    value, (module, _, last) = pkgutil.resolve_name(name), name.rpartition(".")
    if isinstance(value, type):
        packages = [module.rsplit(".", depth)[0] for depth in range(module.count("."), 0, -1)]
        public = (f"{p}.{last}" for p in packages if vars(sys.modules[p]).get(last) is value)
        return [next(public, name)]
    found = [
        f"{home}.{key}"
        for home in rules.functions
        for key, candidate in vars(sys.modules[home]).items()
        if candidate is value and not key.startswith("_")
    ]
    is_found_by_its_own_name = any(each.endswith(f".{last}") for each in (*found, *rules.names))
    return found if is_found_by_its_own_name else [*found, name]


def compare(package, *, write):
    rules = importlib.import_module(f"{package}_rules").RULES
    shipped = importlib.import_module(f"pytree_plugins_{package}._allowlist").ALLOWLIST
    with warnings.catch_warnings(action="ignore"):  # Some modules warn that they are deprecated.
        proposed, reviewed = set(rules.covered()), set(shipped.covered())
    new, gone = sorted(proposed - reviewed), sorted(reviewed - proposed)
    for line in (*(f"+ {name}" for name in new), *(f"- {name}" for name in gone)):
        print(line)
    distribution = DISTRIBUTIONS[package]
    release = f"{distribution}=={version(distribution).partition('+')[0]}"
    print(f"{release}: {len(new)} to review, {len(gone)} no longer proposed")
    if write:
        names = {*rules.names, *(each for name in proposed for each in spellings(rules, name))}
        text = MODULE.format(package=package, release=release, names="\n".join(sorted(names)))
        (ROOT / f"plugins/pytree_plugins_{package}/_reviewed.py").write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="ship all that the rules propose")
    for each in DISTRIBUTIONS:
        compare(each, write=parser.parse_args().write)
