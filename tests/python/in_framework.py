"""Trains with a framework, as a program that has never heard of Tutti, and prints what it got.

The arguments are the framework's name and a folder for its output.
"""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
TOKENS = torch.randint(20, (32, 6))
NETWORK = nn.Sequential(nn.Embedding(20, 8), nn.Linear(8, 20))


def loss_of(network, tokens):
    return nn.functional.cross_entropy(network(tokens).flatten(0, 1), tokens.flatten())


def with_accelerate(_):
    from accelerate import Accelerator

    accelerator, losses = Accelerator(cpu=True), []
    optimizer = torch.optim.SGD(NETWORK.parameters(), lr=0.5)
    model, optimizer, batches = accelerator.prepare(NETWORK, optimizer, DataLoader(TOKENS, 2))
    for tokens in batches:
        optimizer.zero_grad()
        accelerator.backward(loss := loss_of(model, tokens))
        optimizer.step()
        losses.append(accelerator.gather(loss.detach()).mean().item())
    return losses


def with_trainer(folder):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    model = GPT2LMHeadModel(GPT2Config(vocab_size=20, n_embd=16, n_layer=1, n_head=2))
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=4,
        learning_rate=0.02,
        logging_steps=1,
        disable_tqdm=True,
    )
    rows = [{"input_ids": row, "labels": row} for row in TOKENS]
    (trainer := Trainer(model, arguments, train_dataset=rows)).train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def with_lightning(folder):
    import lightning

    class Model(lightning.LightningModule):
        def training_step(self, tokens):
            loss = loss_of(self.network, tokens)
            losses.append(self.all_gather(loss.detach()).mean().item())
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    model, losses = Model(), []
    model.network = NETWORK
    options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "max_epochs": 1}
    trainer = lightning.Trainer(default_root_dir=folder, enable_progress_bar=False, **options)
    trainer.fit(model, DataLoader(TOKENS, 2))
    return losses


result = {"losses": globals()[f"with_{sys.argv[1]}"](sys.argv[2])}
dist.monitored_barrier()
result["backend"] = dist.group.WORLD._get_backend(torch.device("cpu")).name()
if dist.get_rank() == 0:
    with open(os.path.join(sys.argv[2], "result"), "w") as file:
        json.dump(result, file)
dist.barrier()
