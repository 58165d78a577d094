"""A tiny run under each trainer. Each takes its folder and a run to resume, and returns its state.

A resumed run starts from another seed, so it ends the same only if all of the state was restored.
"""

from functools import partial

import accelerate
import peft
import torch
import transformers
from lightning.pytorch.cli import LightningCLI

from torch_plugin.lightning_runs import Data, Model

TOKENS = torch.arange(96).reshape(12, 8) * 7 % 31


def hugging_face(folder, earlier, *, lora=False):
    torch.manual_seed(0)  # An adapter's checkpoint does not hold the base model.
    config = transformers.GPT2Config(vocab_size=31, n_positions=8, n_embd=8, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    torch.manual_seed(bool(earlier))
    if lora:
        adapter = peft.LoraConfig(r=2, lora_dropout=0.1, fan_in_fan_out=True)
        model = peft.get_peft_model(model, adapter)
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=6,
        save_steps=2,
        per_device_train_batch_size=3,
        learning_rate=0.01,
        use_cpu=True,
        disable_tqdm=True,
    )
    rows = [{"input_ids": row, "labels": row} for row in TOKENS]
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    steps = []
    model.register_forward_hook(lambda *_: steps.append(None))
    trainer.train(resume_from_checkpoint=earlier and f"{earlier}/checkpoint-2")
    assert len(steps) == (4 if earlier else 6)
    return model.state_dict(), trainer.optimizer.state_dict(), trainer.lr_scheduler.state_dict()


def accelerator_loop(folder, earlier):
    accelerate.utils.set_seed(int(bool(earlier)))
    accelerator = accelerate.Accelerator(cpu=True)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout())
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
    accelerator.register_for_checkpointing(data := Data())
    if earlier:
        accelerator.load_state(f"{earlier}/2")
    for step in range(3 if earlier else 0, 6):
        accelerator.backward(model(torch.rand(4, 3, generator=data.shuffler)).square().mean())
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        accelerator.save_state(f"{folder}/{step}", safe_serialization=step % 2)
    return model.state_dict(), optimizer.state_dict(), scheduler.state_dict()


def lightning_cli(folder, earlier):
    keeper = {"dirpath": folder, "filename": "{epoch}", "save_top_k": -1}
    trainer = {
        "max_epochs": 4,
        "accelerator": "cpu",
        "logger": False,
        "default_root_dir": folder,
        "callbacks": [{"class_path": "ModelCheckpoint", "init_args": keeper}],
    }
    # A resumed run is not told the width: the CLI has to read it from the checkpoint.
    given = {"ckpt_path": f"{earlier}/epoch=1.ckpt"} if earlier else {"model": {"width": 5}}
    fit = {"seed_everything": int(bool(earlier)), "trainer": trainer, **given}
    cli = LightningCLI(Model, Data, args={"subcommand": "fit", "fit": fit})
    return cli.model.state_dict(), cli.trainer.optimizers[0].state_dict()


RUNS = {
    "trainer": hugging_face,
    "peft": partial(hugging_face, lora=True),
    "accelerate": accelerator_loop,
    "lightning": lightning_cli,
}
TRUST = {"trainer": "accelerate.state.PartialState", "peft": "accelerate.state.PartialState"}
