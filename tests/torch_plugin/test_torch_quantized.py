"""Quantized tensors, and the packed weights of quantized layers."""

import pytest
import torch
from torch import nn
from torch.ao import quantization

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from pytree_plugins_torch import TYPES
from support import ROOT, assert_same, load_into, rt, run_python, used_by

pytest.importorskip("torchao")
pytest.importorskip("tensordict")

from golden.of_more_torch import GRID, check, packed, per_channel, per_tensor, quantized

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*deprecated")

EXAMPLES = quantized()


@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trip(name):
    check(rt(EXAMPLES[name]), EXAMPLES[name])


def test_the_kit_passes():
    check_plugin(used_by(TYPES, EXAMPLES), EXAMPLES)


def test_views_keep_their_strides_and_their_storage():
    whole = per_tensor()
    images = whole.reshape(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    views = [whole, whole[1:, ::2], whole[0].expand(3, 6), whole[1, 1], images, per_channel()[1:]]
    loaded = rt(views)
    check(loaded, views)
    assert len({view.untyped_storage().data_ptr() for view in loaded[:4]}) == 1


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5), (7,)])
@pytest.mark.parametrize("dtype", [torch.qint8, torch.quint4x2, torch.quint2x4])
def test_odd_shapes(shape, dtype):
    saved = torch.quantize_per_tensor(torch.rand(shape), 0.3, 0, dtype)
    assert_same(rt(saved).dequantize(), saved.dequantize())


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [torch.quint4x2, torch.quint2x4])
def test_the_bits_after_the_last_small_element_stay_out_of_the_file(rows, dtype):
    clean, dirty = (torch.quantize_per_tensor(torch.zeros(4, 3), 1.0, 0, dtype) for _ in range(2))
    used = rows * 3 * (4 if dtype is torch.quint4x2 else 2)
    for tensor, rest in ((clean, 0), (dirty, -1)):
        storage = tensor.untyped_storage()
        bits = (rest << used | 0x123456789ABC % (1 << used)) % (1 << 8 * len(storage))
        for index, byte in enumerate(bits.to_bytes(len(storage), "little")):
            storage[index] = byte
    assert_same(clean[:rows].dequantize(), dirty[:rows].dequantize())
    assert pt.dumps(clean[:rows]) == pt.dumps(dirty[:rows])
    assert_same(rt(dirty[:rows]).dequantize(), dirty[:rows].dequantize())


def test_templates_and_mapping(path):
    pt.save(saved := per_channel(), path)
    check(pt.load(path, like=saved, mmap=True, arrays="numpy"), saved)
    with pytest.raises(pt.StructureError, match=r"qint8\[4, 6\], the template float32"):
        pt.load(path, like=GRID)


def test_a_load_in_place_brings_the_scale():
    target = torch.quantize_per_tensor(torch.zeros(4, 6), 9.0, 0, torch.qint8)
    load_into([target], [per_tensor()])
    check(target, per_tensor())
    with pytest.raises(pt.StructureError, match="cannot copy into"):
        load_into([per_tensor(torch.quint4x2)], [per_tensor(torch.quint4x2)])


def dynamic(seed, config):
    torch.manual_seed(seed)
    layers = {
        "words": nn.Embedding(10, 8),
        "bags": nn.EmbeddingBag(10, 8),
        "lstm": nn.LSTM(8, 8, num_layers=2),
        "gru": nn.GRU(8, 8),
        "cell": nn.LSTMCell(8, 8),
        "head": nn.Linear(8, 3),
    }
    configs = dict.fromkeys(layers, config)
    configs["words"] = quantization.float_qparams_weight_only_qconfig
    configs["bags"] = quantization.float_qparams_weight_only_qconfig_4bit
    return quantization.quantize_dynamic(nn.ModuleDict(layers), configs)


def output(model):
    tokens = torch.tensor([[1, 2], [3, 9]])
    hidden = model.gru(model.lstm(model.words(tokens))[0])[0][-1]
    return model.head(model.cell(hidden + model.bags(tokens.flatten(), torch.tensor([0, 2])))[0])


@pytest.mark.parametrize("kind", ["default", "per_channel", "float16"])
def test_the_state_of_quantize_dynamic_loads_into_a_fresh_model(kind):
    config = getattr(quantization, f"{kind}_dynamic_qconfig")
    model, fresh = dynamic(0, config), dynamic(1, config)
    assert not torch.equal(output(fresh), output(model))
    fresh.load_state_dict(rt(model.state_dict()))
    assert_same(output(fresh), output(model))


def test_a_whole_quantized_model():
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(6, 2), nn.LSTM(2, 2)))
    loaded = pt.loads(pt.dumps(model, trust="torch"), trust="torch")
    assert_same(loaded(GRID[None]), model(GRID[None]))


def freed():
    tensor = per_tensor()
    tensor.untyped_storage().resize_(0)
    return tensor


def packed_embedding():
    return torch.ops.quantized.embedding_bag_prepack(per_channel(torch.quint8, torch.float32))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.empty(2, dtype=torch.qint8), "no scale"),
        (lambda: per_tensor(torch.quint4x2)[1:], "save the whole tensor"),
        (freed, "storage was freed"),
        (packed_embedding, "EmbeddingPackedParamsBase.*state_dict"),
    ],
)
def test_refused(make, message):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['x'\].*{message}"):
        pt.dumps({"x": make()})


def test_omit_is_asked_before_a_script_object_is_stored():
    data = pt.dumps(packed()["packed"], omit=lambda value: isinstance(value, torch.ScriptObject))
    assert pt.loads(data, unknown="keep").kind == "omitted"


TENSOR, CHANNELS = EXAMPLES["per tensor, torch.qint8"], EXAMPLES["per channel, torch.qint8"]
NIBBLES, FLOATS = EXAMPLES["per tensor, torch.quint4x2"], EXAMPLES["float zero points, torch.qint8"]
LINEAR, CELL = EXAMPLES["packed"], EXAMPLES["cell"]
BY_COLUMNS = torch.quantize_per_channel(GRID, torch.ones(6), torch.zeros(6).long(), 1, torch.qint8)
VAST = torch.zeros(1, 1, dtype=torch.int8).expand(1 << 40, 6)


@pytest.mark.parametrize(
    ("value", "changes"),
    [
        (TENSOR, {"shape": [40, 6]}),
        (TENSOR, {"dtype": "qint32"}),
        (TENSOR, {"dtype": "float32"}),
        (TENSOR, {"values": TENSOR}),
        (TENSOR, {"zero_point": 128}),
        (TENSOR, {"zero_point": 1 << 70}),
        (TENSOR, {"scale": "1"}),
        (TENSOR, {"scheme": "per_tensor_symmetric"}),
        (TENSOR, {"requires_grad": True}),
        (NIBBLES, {"shape": [4, 7]}),
        (NIBBLES, {"shape": [1 << 62, 1 << 62]}),
        (NIBBLES, {"values": torch.zeros(1, dtype=torch.uint8).expand(12)}),
        (CHANNELS, {"axis": 1}),
        (CHANNELS, {"axis": 2}),
        (CHANNELS, {"axis": -2}),
        (CHANNELS, {"scale": torch.ones(3, dtype=torch.float64)}),
        (CHANNELS, {"scale": torch.ones(1, dtype=torch.float64).expand(4)}),
        (CHANNELS, {"scale": torch.ones(4, dtype=torch.float64, device="meta")}),
        (CHANNELS, {"zero_point": torch.tensor([0, 0, 0, -129])}),
        (CHANNELS, {"zero_point": torch.zeros(4)}),
        (CHANNELS, {"shape": [1 << 40, 6], "values": VAST}),
        (FLOATS, {"dtype": "qint32", "values": torch.zeros(4, 6, dtype=torch.int32)}),
        (GRID.to_sparse(), {"values": TENSOR.flatten()[:23]}),
        (LINEAR, {"kind": "conv"}),
        (LINEAR, {"bias": torch.ones(3)}),
        (LINEAR, {"weight": TENSOR[0]}),
        (LINEAR, {"weight": FLOATS}),
        (LINEAR, {"weight": BY_COLUMNS, "bias": None}),
        (LINEAR, {"weight": GRID.double()}),
        (LINEAR, {"weight": TENSOR[:1].expand(1 << 40, 6), "bias": None}),
        (LINEAR, {"weight": torch.ones(1 << 40, 0), "bias": None}),
        (LINEAR, {"weight": torch.ones(1 << 18, 1), "bias": None}),
        (CELL, {"layers": [LINEAR]}),
        (CELL, {"layers": [LINEAR, CELL]}),
        (CELL, {"biases": [1, 2]}),
    ],
)
def test_bad_payload(value, changes):
    stored = rt(value, registry=pt.Registry(exclude=["torch"]), unknown="keep")
    stored.context.update(changes)
    with pytest.raises(pt.CorruptFileError, match=r"\['x'\]"):
        rt({"x": stored})


@pytest.mark.slow
def test_each_part_of_a_payload_swapped_for_a_vast_one():
    code = """
        import resource, signal, torch
        from golden.of_more_torch import TRUST

        vast = [range(10**11), 10**11, [10**11], torch.ones(1).expand(10**11)]
        stored = pt.load(sys.argv[1], unknown="keep", registry=pt.Registry(exclude=["torch"]))
        used = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
        tried = 0
        for value in stored.values():
            payload = getattr(value, "context", None)
            for key in payload if type(payload) is dict else ():
                for part in vast:
                    value.context = {**payload, key: part}
                    print(value.type_name, key, type(part), file=sys.stderr, flush=True)
                    signal.alarm(20)
                    try:
                        pt.loads(pt.dumps(value), trust=TRUST)
                    except pt.PytreeError as error:
                        assert "alloc" not in str(error) and "MemoryError" not in str(error), error
                    tried += 1
        print(tried)
    """
    assert int(run_python(code, ROOT / "tests/released/more_torch-1.pytree").stdout) > 400
