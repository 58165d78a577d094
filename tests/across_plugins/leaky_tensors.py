"""torch tensors cut from memory that holds a marker, which none of their elements reaches."""

import warnings

import torch
from torch.nn import Parameter

DTYPES = [
    *(torch.uint8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64),
]
PER_TENSOR = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}


def torch_view(rng, marker):
    """Return a tensor or a small tree of them, of a kind that `rng` picks. `marker` has 8 bytes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch calls sparse layouts beta, and quantization old.
        return rng.choice(KINDS)(rng, marker)


def _marked(marker, dtype, rows):
    """Return a matrix whose rows are 32 bytes: the marker, four times."""
    return torch.tensor(list(marker * 4 * rows), dtype=torch.uint8).view(dtype).view(rows, -1)


def _cut(rng, marker, dtype=None):
    """Return a marked matrix, and the index of the one part of it that is no longer marked.

    Every part has at least two rows and two columns, and leaves whole markers around or within it.
    """
    whole = _marked(marker, dtype or rng.choice(DTYPES), rng.choice([6, 9, 200]))
    half, everything = whole.shape[1] // 2, slice(None)
    index = rng.choice(
        [
            (slice(1, -1), everything),
            (slice(rng.randrange(2), None, rng.choice([2, 3])), everything),
            (everything, slice(half)),
            (everything, slice(half, None)),
            (slice(1, None, 2), slice(None, None, 2)),
        ]
    )
    part = whole[index]
    part.copy_(torch.tensor([rng.randrange(1, 9) for _ in range(part.numel())]).view(part.shape))
    return whole, index


def _part(rng, marker, dtype=None):
    whole, index = _cut(rng, marker, dtype)
    return whole[index]


def _between(marker, values, step):
    """Return a vector's values as a view that has markers around it, and in it if `step` > 1."""
    view = _marked(marker, values.dtype, 2 + len(values) * step).view(-1)
    return view[8 : 8 + len(values) * step : step].copy_(values)


def rearranged(rng, marker):
    part = _part(rng, marker)
    return rng.choice([part.T, part[1], part[:, 1], part[1, 1], part[:0], part.diagonal()])


def repeating(rng, marker):
    part = _part(rng, marker)
    return rng.choice([part.expand(3, -1, -1), part[:, :1].expand(-1, 5), part.unfold(0, 2, 1)])


def channels_last(rng, marker):
    return _part(rng, marker).unflatten(0, (1, -1, 1)).permute(0, 3, 1, 2)


def conjugate(rng, marker):
    part = _part(rng, marker, torch.complex64)
    return rng.choice([part.conj(), part.conj().imag, part.real, torch.view_as_real(part)])


def parameter(rng, marker):
    return Parameter(_part(rng, marker, torch.float32), requires_grad=rng.random() < 0.5)


def with_gradient(rng, marker):
    """The marker is in the leaf that the view's `grad_fn` leads to."""
    whole, index = _cut(rng, marker, torch.float64)
    return whole.requires_grad_()[index]


def with_attribute(rng, marker):
    tensor = torch.ones(2)
    tensor.mask = _part(rng, marker)
    return tensor


def shrunk(rng, marker):
    return _marked(marker, rng.choice(DTYPES), 4).resize_(3).fill_(1)


def state_dict(rng, marker):
    layer = torch.nn.Linear(1, 1)
    layer.weight = parameter(rng, marker)
    layer.register_buffer("scale", _part(rng, marker))
    return layer.state_dict()


def apart(rng, marker):
    """Views of one storage that do not overlap, with markers between them."""
    whole = _marked(marker, rng.choice(DTYPES), 5)
    return [whole[0].fill_(1), whole[2].fill_(2), whole[4].fill_(3)]


def interleaved(rng, marker):
    whole = _marked(marker, torch.int64, rng.randrange(2, 9))
    return {"first": whole[:, 0].fill_(1), "third": whole[:, 2].fill_(2)}


def overlapping(rng, marker):
    part = _part(rng, marker)
    other = rng.choice([part.detach(), part.T, part[1:], part[:, 0], part.expand(2, -1, -1)])
    return {"part": part, "other": other}


def tied_parameters(rng, marker):
    part = _part(rng, marker, torch.float32)
    return Parameter(part), Parameter(part.T)


def sparse_coo(rng, marker):
    indices = _between(marker, torch.tensor([0, 1, 3]), rng.choice([1, 2]))
    values = _between(marker, torch.tensor([1.0, 2.0, 3.0]), rng.choice([1, 4]))
    return torch.sparse_coo_tensor(indices[None], values, (4,), check_invariants=False)


def sparse_hybrid(rng, marker):
    values = _part(rng, marker, torch.float32)
    indices = torch.arange(len(values))[None]
    return torch.sparse_coo_tensor(indices, values, values.shape, check_invariants=False)


def sparse_compressed(rng, marker):
    layout = rng.choice([torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc])
    starts = _between(marker, torch.tensor([0, 1, 3]), rng.choice([1, 2]))
    indices = _between(marker, torch.tensor([1, 0, 1]), rng.choice([1, 2]))
    values = _between(marker, torch.tensor([1.0, 2.0, 3.0]), rng.choice([1, 4]))
    if layout in (torch.sparse_bsr, torch.sparse_bsc):
        values = values[:, None, None]
    return torch.sparse_compressed_tensor(
        starts, indices, values, (2, 2), layout=layout, check_invariants=False
    )


def quantized(rng, marker):
    dtype = rng.choice(list(PER_TENSOR))
    whole, index = _cut(rng, marker, PER_TENSOR[dtype])
    tensor = torch.quantize_per_tensor(torch.zeros(whole.shape), 0.5, 1, dtype)
    tensor.untyped_storage().copy_(whole.untyped_storage())
    return rng.choice([tensor[index], [tensor[index], tensor[index][1:]]])


def quantized_by_channel(rng, marker):
    """The rows that are cut off hold the marker, and so do their scales."""
    integers, scales = _marked(marker, torch.int8, 4), _marked(marker, torch.float64, 1)[0]
    integers[:2], scales[:2] = 1, 0.5
    zeros = torch.zeros(4, dtype=torch.int64)
    tensor = torch.quantize_per_channel(torch.zeros(4, 32), torch.ones(4), zeros, 0, torch.qint8)
    tensor.untyped_storage().copy_(integers.untyped_storage())
    tensor.q_per_channel_scales().copy_(scales)
    return tensor[:2]


def quantized_small(rng, marker):
    """torch gives each row whole bytes, but packs the elements end to end, and leaves the rest."""
    dtype, used = rng.choice([(torch.quint4x2, 16), (torch.quint2x4, 8)])
    tensor = torch.quantize_per_tensor(torch.ones(32, 1), 1.0, 0, dtype)
    torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())[used : used + 8].copy_(
        torch.tensor(list(marker))
    )
    return tensor


KINDS = [
    *(_part, rearranged, repeating, channels_last, conjugate, shrunk),
    *(parameter, with_gradient, with_attribute, state_dict),
    *(apart, interleaved, overlapping, tied_parameters),
    *(sparse_coo, sparse_hybrid, sparse_compressed),
    *(quantized, quantized_by_channel, quantized_small),
]
