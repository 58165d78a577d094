"""Training that stops and resumes in a new process gives the bits of training that never did."""

import pytest

from support import ROOT, run_python

pytest.importorskip("paddle")

TRAIN = """
mode, path = sys.argv[1:]
saved = pt.load(path) if mode == "resume" else None  # Before Paddle is even imported.

import paddle
from paddle import nn

paddle.seed(0 if mode == "start" else 1)
head = nn.Linear(8, 8)
model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.Dropout(0.3), head, nn.Tanh(), head)
model.scale = nn.Parameter(paddle.ones([8]))
schedule = paddle.optimizer.lr.LinearWarmup(
    paddle.optimizer.lr.CosineAnnealingDecay(0.05, 10), 2, 0.001, 0.05
)
optimizer = paddle.optimizer.AdamW(schedule, parameters=model.parameters())

def train():
    for _ in range(4):
        ((model(paddle.randn([16, 4])) * model.scale - 1) ** 2).mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()

if mode == "start":
    train()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    pt.save({**state, "rng": paddle.get_rng_state()}, path)
else:
    assert model.set_state_dict(saved["model"]) == ([], [])
    optimizer.set_state_dict(saved["optimizer"])
    paddle.set_rng_state(saved["rng"])
train()
for name, value in sorted({**model.state_dict(), **optimizer.state_dict()}.items()):
    print(name, value.numpy().tobytes().hex() if paddle.is_tensor(value) else value)
"""


def test_training_resumes_bit_identically(tmp_path):
    path = tmp_path / "run.pytree"
    unbroken = run_python(TRAIN, "start", path).stdout
    assert "moment2" in unbroken and "LR_Scheduler" in unbroken
    assert run_python(TRAIN, "resume", path).stdout == unbroken
    run_python(
        """
        state = pt.load(sys.argv[1], select="model", arrays="numpy")
        assert state["0.weight"].shape == (4, 8) and "paddle" not in sys.modules
        """,
        path,
    )


def test_the_manual_runs_as_printed(tmp_path):
    blocks = (ROOT / "docs/paddle.md").read_text().split("```python\n")[1:]
    assert blocks
    run_python("\n".join(block.partition("```")[0] for block in blocks), cwd=tmp_path)


def test_other_threads_and_static_mode_do_not_crash_the_process():
    run_python(
        """
        from concurrent.futures import ThreadPoolExecutor
        import paddle, pytest

        data = pt.dumps([paddle.ones([2]), paddle.nn.Linear(1, 1).bias])
        with ThreadPoolExecutor(2) as pool:
            assert set(pool.map(lambda d: pt.dumps(pt.loads(d)), [data] * 8)) == {data}
        paddle.enable_static()
        with pytest.raises(pt.PluginError, match="disable_static"):
            pt.loads(data)
        """
    )
