"""Write real distributions, as an installer would lay them out."""

import textwrap

TYPE_SOURCE = """
class Thing:
    def __init__(self, value):
        self.value = value
"""

PLUGIN_SOURCE = """
import pytree_plugins as pt
from {package} import Thing
{before}
TYPES = [
    pt.LeafType(
        Thing,
        serialized_type_name="{type_name}",
        encode=lambda thing: thing.value,
        decode=Thing,
        {options}
    ),
    {more}
]
"""


def install(site, name, modules, entry_points, version="1.0", metadata=None):
    info = site / f"{name}-{version}.dist-info"
    info.mkdir(parents=True)
    if metadata != "":
        text = metadata or f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        (info / "METADATA").write_text(text)
    (info / "entry_points.txt").write_text(entry_points)
    for module, source in modules.items():
        (site / module).parent.mkdir(exist_ok=True)
        (site / module).write_text(textwrap.dedent(source))
    return site


def install_plugin(site, name="geo", *, group="pytree_plugins.on_demand", entry=None, **parts):
    """Install a package with a class `Thing`, and a plugin for it."""
    others = {key: parts.pop(key) for key in ("version", "metadata") if key in parts}
    init = TYPE_SOURCE + parts.pop("init", "")
    blanks = {
        "package": name,
        "type_name": f"{name}.Thing",
        "before": "",
        "options": "",
        "more": "",
    }
    modules = {
        f"{name}/__init__.py": init,
        f"{name}/pytree.py": PLUGIN_SOURCE.format(**blanks | parts),
    }
    return install(
        site, name, modules, f"[{group}]\n{entry or name} = {name}.pytree:TYPES\n", **others
    )
