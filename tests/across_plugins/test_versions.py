"""A library that is too old is named at the first use, before anything is saved."""

import tomllib

import pytest
from packaging.requirements import Requirement

from support import ROOT, run_python

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize(
    ("extra", "module", "value"),
    [
        ("numpy", "numpy", "numpy.ones(1)"),
        ("torch", "torch", "torch.ones(1)"),
        ("jax", "jax", "jax.numpy.ones(1)"),
        ("onnx", "onnx_ir", "onnx_ir.Shape([1])"),
        ("paddle", "paddle", "paddle.ones([1])"),
        ("pandas", "pandas", "pandas.Series([1])"),
        ("pyarrow", "pyarrow", "pyarrow.array([1])"),
        ("omegaconf", "omegaconf", "omegaconf.OmegaConf.create({})"),
    ],
)
def test_the_declared_floor_is_what_the_plugin_asks_for(extra, module, value):
    (floor,) = (s.version for s in Requirement(EXTRAS[extra][0]).specifier if s.operator == ">=")
    code = f"""
        import {module}
        value, {module}.__version__ = {value}, "0.1.2"
        try:
            pt.dumps(value)
        except pt.UnsupportedTypeError as error:
            print(error)
    """
    assert f"needs {module} {floor} or later, and {module} 0.1.2 is" in run_python(code).stdout
