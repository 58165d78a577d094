"""Fine-tune distilgpt2 with LoRA on two ranks, preempt it, and resume it with identical losses.

Both ranks save every step into one incremental run, and both save again on SIGTERM. Run
`python docs/examples/ddp_preemption.py`. It needs torch, transformers and peft, and downloads the
model (350 MB).
"""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress

import peft
import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM

import pytree_plugins as pt

STEPS, PREEMPTED_AT = 8, 4


def train(folder, rank):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", f"file://{folder}.{os.environ['ATTEMPT']}", None, 2, rank)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    model = peft.get_peft_model(model, peft.LoraConfig(fan_in_fan_out=True)).train()
    optimizer = torch.optim.AdamW((p for p in model.parameters() if p.requires_grad), lr=1e-3)
    checkpoints, step = pt.Checkpoints(folder, keep=1, incremental=True), 0
    if checkpoints.steps():
        state = checkpoints.load()
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = checkpoints.loaded_step
    parallel = torch.nn.parallel.DistributedDataParallel(model)

    def save(**options):
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        with suppress(pt.StepExistsError):  # The other rank has already finished this step.
            checkpoints.save(step, state, **options)

    def save_and_exit(*_):
        save()
        sys.exit(0)

    def be_preempted(done, total):  # So that the signal comes in the middle of a periodic save.
        if step == PREEMPTED_AT and os.environ["ATTEMPT"] == "preempted" and done > total / 2:
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, save_and_exit)
    while step < STEPS:
        torch.manual_seed(2 * step + rank)  # For the batch and for dropout.
        tokens = torch.randint(1000, (1, 16))
        loss = parallel(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        print(step, repr(loss.item()), flush=True)
        save(progress=be_preempted)


def losses_of(attempt, folder):
    """Run both ranks, and return each one's losses."""
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, folder, str(rank)],
            env=os.environ | {"ATTEMPT": attempt, "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    losses = [rank.communicate()[0].splitlines() for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    print(f"{attempt}: {losses[0]}, leaving {sorted(os.listdir(folder))}")
    return losses


def main(folder):
    whole = losses_of("uninterrupted", f"{folder}/one")
    first, second = (losses_of(attempt, f"{folder}/two") for attempt in ("preempted", "resumed"))
    if [before + after for before, after in zip(first, second, strict=True)] != whole:
        sys.exit("the losses differ")
    print("the losses are bit-identical on both ranks")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(sys.argv[1], int(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(temporary)
