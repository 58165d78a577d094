"""The trees that are measured. `scale` multiplies their size."""

import numpy as np


def gpt2_arrays(scale=1):
    """Float32 weights in the shapes of GPT-2 small: 148 arrays, 498 MB."""
    block = {
        "ln_1": (768,),
        "attn.c_attn": (768, 2304),
        "attn.c_proj": (768, 768),
        "ln_2": (768,),
        "mlp.c_fc": (768, 3072),
        "mlp.c_proj": (3072, 768),
    }
    layers = {f"h.{n}.{name}": shape for n in range(12) for name, shape in block.items()}
    shapes = {"wte.weight": (50257, 768), "wpe.weight": (1024, 768)}
    for name, shape in (layers | {"ln_f": (768,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    return {
        f"{copy}.{name}": rng.random(shape, "f4")
        for copy in range(scale)
        for name, shape in shapes.items()
    }


def small_arrays(scale=1):
    """20,000 arrays of 16 floats, three levels deep."""
    return {
        f"block{b}": {f"layer{n}": {k: np.full(16, n, "f4") for k in "wbmv"} for n in range(50)}
        for b in range(100 * scale)
    }


def records(scale=1):
    """100,000 dicts of five scalars and a short list."""
    rows = [
        {"id": n, "name": f"row{n}", "loss": n / 7, "ok": n % 2 == 0, "tag": None, "ids": [n, 1, 2]}
        for n in range(100_000 * scale)
    ]
    return {"rows": rows}
