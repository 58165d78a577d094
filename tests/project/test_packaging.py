"""The public surface, which is kept for good, and the wheel."""

import ast
import dataclasses
import importlib
import importlib.metadata
import inspect
import pkgutil
import textwrap
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from support import ROOT

PUBLIC = {
    "pytree_plugins": """
        Array ArraySpec ArrayType Checkpoints CorruptFileError Declaration Family FormatError
        GetAttrKey LeafType Leafwise LimitError Limits MappingKey NodeType Placeholder PluginError
        PytreeError Refusal Registry SequenceKey Shard ShardedArray ShardedDirectory StructureError
        Summary TreeSpec UnknownTypeError UnsupportedTypeError dumps inspect keystr load loads
        record register register_pytree_node save save_async tree_broadcast tree_diff tree_flatten
        tree_flatten_with_path tree_leaves tree_map tree_map_with_path tree_structure
        tree_unflatten verify expect require_version Reader load_into check Trust convert
        open_tree export_tree
        Allowlist LazyArray SaveQueue StepExistsError is_ancestor ancestors
        ShardedCheckpoints Key Difference Item mapping sequence Constants tree_reduce tree_all
        tree_any tree_map_only tree_transpose tree_leaves_with_path
    """,
    "pytree_plugins.nest": """
        assert_same_structure copy_mutable_vars flatten is_sequence map_structure pack_sequence_as
        padding_to_same_structure
    """,
    "pytree_plugins.testing": "check_plugin",
    "pytree_plugins_immutable": "TYPES freeze immutable_dict immutable_list thaw",
    "pytree_plugins_jax": "TYPES export_nodes",
    "pytree_plugins_jax.distributed": "Checkpoints load save save_async",
    "pytree_plugins_numpy": "TYPES cast from_array to_array",
    "pytree_plugins_numpy.ml_types": "TYPES",
    "pytree_plugins_onnx": "TYPES",
    "pytree_plugins_paddle": "TYPES",
    "pytree_plugins_pandas": "TYPES",
    "pytree_plugins_pyarrow": "TYPES",
    "pytree_plugins_scipy": "TYPES",
    "pytree_plugins_sklearn": "TYPES",
    "pytree_plugins_pydantic": "TYPES",
    "pytree_plugins_omegaconf": "TYPES",
    "pytree_plugins_optree": "export_nodes",
    "pytree_plugins_stdlib": "TYPES",
    "pytree_plugins_torch.lightning": "PytreeCheckpointIO load_from_checkpoint",
    "pytree_plugins_torch": "TYPES export_nodes patched",
    "pytree_plugins_torch.distributed": """
        Checkpoints PytreeLoadPlanner PytreeReader PytreeSavePlanner PytreeWriter load save
        save_async
    """,
}


def is_documented(value):
    """Go by the source for dataclasses and namedtuples, which make up a `__doc__`."""
    if inspect.isclass(value) and not (dataclasses.is_dataclass(value) or issubclass(value, tuple)):
        return bool(value.__doc__)
    return bool(ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]))


@dataclasses.dataclass
class Undocumented:
    field: int


def test_a_docstring_that_python_made_up_does_not_count():
    assert Undocumented.__doc__
    assert not is_documented(Undocumented)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names_are_pinned_and_documented(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    for value in (getattr(module, public) for public in module.__all__):
        assert not (inspect.isclass(value) or inspect.isfunction(value)) or is_documented(value)
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        assert child.name.startswith("_") or f"{name}.{child.name}" in PUBLIC


def test_the_lowest_versions_that_are_tested_are_those_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    optional = extras["convert"] + extras["fsspec"] + extras["compress"]
    declared = map(Requirement, project["dependencies"] + optional)
    tested = map(Requirement, (ROOT / "requirements/lowest.txt").read_text().splitlines()[1:])
    declared, tested = (
        {r.name: Version(next(iter(r.specifier)).version) for r in rs} for rs in (declared, tested)
    )
    assert declared == tested
    (jax,) = map(Requirement, extras["jax"])
    assert (
        f"jax=={next(iter(jax.specifier)).version}.0\n"
        in (ROOT / "requirements/lowest-jax.txt").read_text()
    )
