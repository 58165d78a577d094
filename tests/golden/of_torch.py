"""Tensors, torch's small values, and its nodes."""

import dataclasses

import torch
from torch import nn
from torch.fx.immutable_collections import immutable_dict, immutable_list

from corpus import with_attributes
from support import assert_same


@dataclasses.dataclass
class Batch:
    tokens: object
    mask: object = None


torch.export.register_dataclass(Batch)


def _constants(cls):
    return sorted({value for value in vars(torch).values() if type(value) is cls}, key=str)


def examples():
    grid = torch.arange(24.0).reshape(4, 6)
    dense = torch.tensor([[0.0, 1, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0], [0, 0, 3, 4]])
    generator = torch.Generator().manual_seed(7)
    torch.rand(5, generator=generator)
    found = {
        "views": [grid, grid.T, grid[1:, ::2], grid[0].expand(3, 6)],
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(6, 0),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "channels last": grid.reshape(1, 2, 3, 4).to(memory_format=torch.channels_last),
        "requires grad": torch.ones(2, requires_grad=True),
        "parameter": with_attributes(nn.Parameter(torch.ones(2)), group=("decay", 0.1)),
        "frozen parameter": nn.Parameter(torch.arange(2), requires_grad=False),
        "buffer": nn.Buffer(torch.ones(2), persistent=False),
        "meta": torch.empty(3, 5, dtype=torch.half, device="meta").T,
        "state dict": nn.BatchNorm1d(2).state_dict(),
        "coo": dense.to_sparse(),
        "uncoalesced": torch.sparse_coo_tensor([[3, 1, 3]], [1, 2, 3], [4], check_invariants=True),
        "csr": dense.to_sparse_csr(),
        "csc": dense.to_sparse_csc(),
        "bsr": dense.to_sparse_bsr((2, 2)),
        "bsc": dense.to_sparse_bsc((2, 2)),
        "generator": generator,
        "devices": [torch.device("cpu"), torch.device("cuda", 3)],
        "version": torch.torch_version.TorchVersion("2.1.0+cpu"),
        "size": torch.Size([2, 3]),
        "immutable": immutable_dict({"b": immutable_list([1, 2]), 2: None}),
        "registered node": Batch(torch.arange(2)),
    }
    for cls in (torch.dtype, torch.layout, torch.memory_format):
        found |= {str(value): value for value in _constants(cls)}
    for dtype in _constants(torch.dtype):
        if not str(dtype).startswith("torch.q"):
            raw = torch.arange(4 * dtype.itemsize) % (2 if dtype is torch.bool else 256)
            found[f"tensor of {dtype}"] = raw.to(torch.uint8).view(dtype)
    for name, cls in sorted(vars(torch.return_types).items()):
        if isinstance(cls, type) and issubclass(cls, tuple):
            found[f"return_types.{name}"] = cls(range(cls.n_fields))
    return found


def _observe(value):
    if isinstance(value, torch.Generator):
        return value.initial_seed(), torch.rand(700, generator=value)
    if isinstance(value, torch.Tensor):
        if value.is_meta:
            return value.device, value.dtype, value.shape, value.stride()
        if value.is_sparse:
            return value, value.is_coalesced(), value._indices()
        if value.layout is torch.strided:
            raw = value.detach().resolve_conj().contiguous().reshape(-1).view(torch.uint8)
            facts = value.dtype, value.shape, value.stride(), value.requires_grad
            return facts, raw.tolist(), vars(value)
    if type(value) is list and isinstance(value[0], torch.Tensor):
        storages = {tensor.untyped_storage().data_ptr() for tensor in value}
        return list(map(_observe, value)), len(storages)
    return value


def check(loaded, example):
    assert type(loaded) is type(example)
    assert_same(_observe(loaded), _observe(example))
