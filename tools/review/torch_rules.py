"""The rules that propose names for `trust="torch"`.

They cover layers, losses, activations, optimizers and schedulers.

The rules name the modules of plain layers, and never all of torch, because other subclasses of
`nn.Module` run code from their state. Those of `torch.fx`, `torch.export` and `torch.compile`
compile source, those of `torch.jit` load archives, and `DistributedDataParallel` talks to the
other processes in its `__setstate__`.
"""

import pytree_plugins as pt

_MODULE = ["torch.nn.Module"]
_ELEMENTWISE = "abs cos erf exp log log1p log_softmax relu sigmoid sin softmax sqrt square tanh"

RULES = pt.Allowlist(
    "torch",
    subclasses={
        "torch.nn.modules": _MODULE,
        "torch.nn.utils.prune": ["torch.nn.utils.prune.BasePruningMethod"],
        "torch.ao.nn": _MODULE,
        "torch.ao.quantization.fake_quantize": _MODULE,
        "torch.ao.quantization.observer": _MODULE,
        "torch.ao.quantization.stubs": _MODULE,
        "torch.optim": ["torch.optim.Optimizer", "torch.optim.lr_scheduler.LRScheduler", *_MODULE],
    },
    functions=["torch.nn.functional"],
    names=[
        "torch.nn.DataParallel",
        *(f"torch.{name}" for name in _ELEMENTWISE.split()),
        # The hooks that weight norm and spectral norm leave in a layer.
        "torch.nn.modules.module._WrappedHook",
        "torch.nn.utils.spectral_norm.SpectralNorm",
        "torch.nn.utils.spectral_norm.SpectralNormLoadStateDictPreHook",
        "torch.nn.utils.spectral_norm.SpectralNormStateDictHook",
        "torch.nn.utils.weight_norm.WeightNorm",
        # The `qconfig` of a layer that is to be quantized.
        "torch.ao.quantization.QConfig",
        "torch.ao.quantization.observer._PartialWrapper",
        # The curves that schedulers hold.
        "torch.optim.lr_scheduler.CyclicLR._exp_range_scale_fn",
        "torch.optim.lr_scheduler.CyclicLR._triangular2_scale_fn",
        "torch.optim.lr_scheduler.CyclicLR._triangular_scale_fn",
        "torch.optim.swa_utils.SWALR._cosine_anneal",
        "torch.optim.swa_utils.SWALR._linear_anneal",
    ],
    excluding=[
        # They call a function among their arguments, or return something that does.
        "torch.nn.functional.boolean_dispatch",
        "torch.nn.functional.handle_torch_function",
        "torch.nn.functional.triplet_margin_with_distance_loss",
        # Utilities that are only imported there, and that no layer holds.
        "torch.nn.functional.has_torch_function",
        "torch.nn.functional.has_torch_function_unary",
        "torch.nn.functional.has_torch_function_variadic",
        # Importing it only warns that it is deprecated, and it defines nothing.
        "torch.optim._multi_tensor",
    ],
)
