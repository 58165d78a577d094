"""The command on large files: `--select`, `--dtype`, `diff`, and bounded memory."""

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch

import pytree_plugins as pt
from pytree_plugins._cli.main import main
from support import assert_same, run_python


def tied_model():
    model = torch.nn.Sequential(
        torch.nn.Linear(4, 4), torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)
    )
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("save", [pt.save, torch.save])
def test_select_and_dtype_keep_ties_flags_and_integers(tmp_path, path, save):
    weights = tied_model().state_dict()
    weights["p"] = torch.nn.Parameter(torch.rand(2, 3).T)
    save({"state": {"model": weights, "optimizer": [torch.ones(2)]}}, tmp_path / "source")
    options = ["--select", "state.model", "--dtype", "bfloat16"]
    assert main(["convert", str(tmp_path / "source"), str(path), *options]) == 0
    expected = type(weights)(
        {k: v.bfloat16() if v.is_floating_point() else v for k, v in weights.items()}
    )
    expected["p"], expected._metadata = torch.nn.Parameter(expected["p"]), weights._metadata
    assert_same(loaded := pt.load(path), expected)
    assert loaded["0.weight"].data_ptr() == loaded["1.weight"].data_ptr()


def test_select_follows_names_with_dots(tmp_path, path):
    arrays = {"model.a.w": np.ones(2, "f4"), "model.b": np.arange(2), "other": np.ones(1)}
    np.savez(source := tmp_path / "source.npz", **arrays)
    pt.convert(source, path, select="model", dtype="bfloat16")
    assert_same(pt.load(path), {"a.w": np.ones(2, ml_dtypes.bfloat16), "b": np.arange(2)})
    for select in ("model.a.w", ("model.a.w",)):
        pt.convert(source, path, select=select)
        assert_same(pt.load(path), arrays["model.a.w"])
    with pytest.raises(pt.StructureError, match=r"no 'mod' in the root; its keys are: 'model\.a"):
        pt.convert(source, path, select="mod")


@pytest.mark.parametrize("target", ["out.pytree", "out.safetensors"])
@pytest.mark.parametrize(
    ("dtype", "message"), [("float16", "'w'.*does not fit"), ("int8", "floats can")]
)
def test_a_cast_that_would_lose_values_is_refused(path, target, dtype, message):
    pt.save({"w": np.array([1e6])}, path)
    with pytest.raises(pt.PytreeError, match=message):
        pt.convert(path, path.with_name(target), dtype=dtype)
    assert list(path.parent.iterdir()) == [path]


def test_npz_keeps_orders_and_odd_dtypes(tmp_path, path):
    arrays = {"f": np.asfortranarray(np.arange(6).reshape(2, 3)), "empty": np.ones((0, 2))}
    arrays |= {"records": np.ones(2, [("a", ">i2"), ("b", "U2")]), "days": np.ones(2, "M8[D]")}
    np.savez(source := tmp_path / "source.npz", **arrays)
    pt.convert(source, path)
    assert_same(loaded := pt.load(path), arrays)
    assert loaded["f"].flags.f_contiguous


def test_every_dtype_is_exported_as_the_library_would(tmp_path, path):
    arrays = {name: np.arange(3).astype(name) for name in ("?", "u1", "i2", "f2", "u4", "f8", "c8")}
    arrays |= {"big": np.arange(3, dtype=">i4"), "é": np.array(2.0), "empty": np.ones((0, 2))}
    pt.save(arrays, path, metadata={"a": "b"})
    pt.convert(path, target := tmp_path / "out.safetensors")
    arrays["big"] = arrays["big"].astype("i4")
    assert_same(sorted(safetensors.numpy.load_file(target).items()), sorted(arrays.items()))


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_diff_with_a_flat_format_goes_by_name(tmp_path, path, capsys, suffix):
    pt.save({"m": {"w": torch.ones(2), "b": torch.zeros(2)}, "step": 1}, path)
    pt.convert(path, flat := tmp_path / f"flat.{suffix}")
    assert main(["diff", str(path), str(flat)]) == 0
    pt.save({"m": {"w": torch.ones(2), "b": torch.ones(2)}}, path)
    assert main(["diff", str(path), str(flat)]) == 1
    assert (
        capsys.readouterr().out
        == "['m.b']: the values of float32[2] differ; largest difference 1\n"
    )


def test_lazy_tensors_are_copied_without_torch(path):
    tree = tied_model().state_dict(keep_vars=True) | {"t": torch.ones(2, 3).T.requires_grad_()}
    tree["t"].scale = torch.ones(1)
    pt.save(tree, path)
    code = """
        with pt.Reader(sys.argv[1]) as file:
            pt.save(file.load(lazy=True), sys.argv[1], metadata="edited")
        assert "torch" not in sys.modules
    """
    run_python(code, path)
    assert path.read_bytes() == pt.dumps(tree, metadata="edited")


@pytest.mark.slow
def test_the_command_takes_the_memory_of_a_few_arrays(tmp_path):
    size = 16 << 20
    ones = {
        str(n): pt.LazyArray([size // 4], "float32", lambda: np.ones(size // 4, "f4"))
        for n in range(20)
    }
    pt.save(ones, tmp_path / "a.pytree", fsync=False)
    code = """
        import numpy, ml_dtypes, safetensors
        from pytree_plugins._cli.main import main
        from support import peak_growth
        for line in sys.argv[1:]:
            print(peak_growth(lambda: main(line.split()) and sys.exit(line)), file=sys.stderr)
    """
    lines = [
        "convert a.pytree b.safetensors",
        "convert b.safetensors c.npz",
        "convert c.npz d.pytree",
        "diff a.pytree d.pytree",
        "diff b.safetensors c.npz",
        "convert b.safetensors d.pytree --dtype bfloat16",
    ]
    growths = list(map(int, run_python(code, *lines, cwd=tmp_path).stderr.split()))
    for file in tmp_path.iterdir():
        file.unlink()
    assert len(growths) == len(lines) and max(growths) < 4 * size + (50 << 20)
