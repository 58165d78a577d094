"""What happens where frameworks meet in one tree."""

import numpy as np
import pytest

import pytree_plugins as pt
from support import command, rt, run_python


@pytest.fixture(scope="module")
def mixed():
    import jax.numpy as jnp
    import paddle
    import torch

    return {
        "numpy": np.ones(2, "f4"),
        "torch": torch.ones(2),
        "jax": jnp.ones(2),
        "paddle": paddle.ones([2]),
    }


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax", "paddle"])
def test_arrays_or_else_the_template_chooses_the_framework(mixed, framework):
    for options in (
        {"arrays": framework, "like": mixed},
        {"like": dict.fromkeys(mixed, mixed[framework])},
    ):
        for array in rt(mixed, **options).values():
            assert (type(array), array.tolist()) == (type(mixed[framework]), [1, 1])


def test_one_device_serves_all(mixed):
    for device in ("cpu", "cpu:0", mixed["torch"].device):
        assert pt.tree_diff(rt(mixed, device=device), mixed) == []
    for framework in ("torch", "jax", "paddle"):
        with pytest.raises(pt.StructureError, match="no device 'cuda:99'"):
            rt(mixed[framework], device="cuda:99")


def test_an_overlap_between_frameworks_is_kept():
    import torch

    array, tensor = rt([shared := np.ones(3), torch.from_numpy(shared)])
    array[0] = 5
    assert tensor[0] == 5


def test_an_absent_framework_is_named_and_not_called_broken(mixed, path):
    pt.save(mixed["torch"], path)
    code = """
        sys.modules["torch"] = None
        for attempt in (lambda: pt.load(sys.argv[1]), lambda: pt.dumps(object())):
            try:
                attempt()
            except pt.PytreeError as error:
                print(error)
        print(pt.load(sys.argv[1], arrays="numpy"))
    """
    output = run_python(code, path).stdout
    assert "install torch, or pass another framework as arrays=" in output
    assert ("broken" in output, output.endswith("[1. 1.]\n")) == (False, True)


def weights(*values):
    import onnx_ir as ir

    value = ir.Value(name="w", const_value=ir.tensor(np.float32(values)))
    return ir.Graph([], [], nodes=[], initializers=[value])


def test_like_checks_weights_that_are_not_plain_arrays():
    import torch

    for stored, template in [
        (weights(1), weights(1, 2)),
        (torch.eye(2).to_sparse(), torch.eye(3).to_sparse()),
    ]:
        assert pt.tree_diff(rt(stored, like=stored), stored) == []
        with pytest.raises(
            pt.StructureError, match=r"the file has float32\[.*the template float32\["
        ):
            rt(stored, like=template)


def test_a_kept_unknown_node_does_not_pass_a_template_unchecked():
    with pytest.raises(pt.StructureError, match="unknown here"):
        rt(weights(1), like={"a": 1}, unknown="keep", registry=pt.Registry(exclude=["onnx_ir"]))


def test_the_command_sees_onnx_weights_and_numpy_scalars(tmp_path):
    for name, second in (("a", 2), ("b", 5)):
        pt.save([weights(1, second), np.int64(100)], tmp_path / name, metadata=np.float32(0.25))
    assert "largest difference 3" in command("diff", "a", "b", status=1, cwd=tmp_path).stdout
    assert "numpy.int64 100" in command("show", "a", cwd=tmp_path).stdout
    assert '"metadata": 0.25' in command("show", "--json", "a", cwd=tmp_path).stdout
    command("convert", "a", "a.npz", cwd=tmp_path)
    assert [array.tolist() for array in np.load(tmp_path / "a.npz").values()] == [[1, 2]]


@pytest.mark.parametrize(
    ("dtype", "start", "size"), [("S21", 1, 63), ("S16", 3, 48), ("f8", 1, 56)]
)
def test_a_tensor_goes_on_overlapping_an_unaligned_array(dtype, start, size):
    import torch

    raw = np.zeros(64, "u1")
    odd, tensor = rt([raw[start:][:size].view(dtype), torch.from_numpy(raw[4:20].view("f4"))])
    tensor[:] = 1
    assert odd.tobytes()[4 - start :][:16] == np.ones(4, "f4").tobytes()


def test_a_loss_and_a_step_of_any_framework_need_none_to_be_read(tmp_path):
    import jax.numpy as jnp
    import paddle
    import torch

    losses = [torch.tensor(0.5, requires_grad=True), paddle.to_tensor(0.25), jnp.bfloat16(2)]
    steps = pt.Checkpoints(tmp_path, keep=None, best="loss")
    for step, loss in zip([torch.tensor(0.0), torch.tensor(1), jnp.array(2)], losses, strict=True):
        steps.save(step, 0, metadata={"loss": loss})
    code = """
        steps = pt.Checkpoints(sys.argv[1], best="loss")
        print([pt.inspect(steps.path(n)).metadata["loss"] for n in range(3)], steps.best_step())
        assert not {"torch", "jax", "numpy"} & sys.modules.keys()
    """
    assert run_python(code, tmp_path).stdout == "[0.5, 0.25, 2.0] 1\n"
