"""Paddle's tensors, parameters and small values."""

import numpy as np
import paddle

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
    *("complex64", "complex128"),
]


def examples():
    grid = paddle.arange(6, dtype="float32").reshape([2, 3])
    parameter = paddle.nn.Parameter(grid.clone())
    parameter.name, parameter.need_clip, parameter.tags = "weight", False, {"layer": (1, 2)}
    trainable = grid.clone()
    trainable.name, trainable.stop_gradient, trainable.persistable = "trainable", False, True
    state = paddle.get_rng_state("cpu")
    generator = paddle.seed(7)
    paddle.rand([5])
    seeded = generator.get_state()
    paddle.set_rng_state(state, "cpu")
    found = {
        "transposed": grid.T,
        "scalar": paddle.to_tensor(2.5),
        "empty": paddle.zeros([3, 0]),
        "trainable": trainable,
        "parameter": parameter,
        "coo": paddle.sparse.sparse_coo_tensor([[1, 0, 1], [1, 2, 1]], [1.0, 2, 3], [2, 3]),
        "csr": paddle.sparse.sparse_csr_tensor([0, 1, 2], [1, 2], [1, 2], [2, 3]),
        "place": grid.cpu().place,
        "cpu place": paddle.CPUPlace(),
        "size": grid.shape,
        "device": paddle.device("cuda:3"),
        "generator state": seeded,
        "l1": paddle.regularizer.L1Decay(0.5),
        "l2": paddle.regularizer.L2Decay(0.25),
    }
    for name in DTYPES:
        found[name] = getattr(paddle, name)
        raw = np.arange(32, dtype="u1") % (2 if name == "bool" else 32)
        found[f"tensor of {name}"] = paddle.to_tensor(raw).view(found[name])
    return found


def _draw(state):
    before = paddle.get_rng_state("cpu")
    paddle.set_rng_state([state], "cpu")
    draws = paddle.rand([700]).tolist()
    paddle.set_rng_state(before, "cpu")
    return state.current_seed(), draws


def _observe(value):
    if type(value).__name__ == "GeneratorState":
        return _draw(value)
    if isinstance(value, paddle.regularizer.WeightDecayRegularizer):
        return vars(value)
    if not isinstance(value, paddle.Tensor):
        return value
    facts = value.dtype, value.shape, value.stop_gradient, value.persistable, vars(value)
    if value.is_sparse():
        parts = [value.indices()] if value.is_sparse_coo() else [value.crows(), value.cols()]
        return facts, [(part.dtype, part.tolist()) for part in (*parts, value.values())]
    return facts, value.stop_gradient or value.name, value.numpy().tobytes()


def check(loaded, example):
    assert type(loaded) is type(example)
    assert _observe(loaded) == _observe(example)
