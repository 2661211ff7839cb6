"""Times eight learning rates of small models from public libraries, beside plain PyTorch with its fused Adam.

Both sides have one thread and random data, and are timed in CPU seconds. Ours count capture, checks and storage.
Prints a line of JSON per round, and then a table of medians on standard error.
"""

import argparse
import contextlib
import io
import json
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import peft
import timm
import torch
import torch.nn.functional as F
import transformers
from arguments import names_among, positive
from compare import say
from summary import figure, markdown, ratio, series
from torch import Tensor, nn
from training_code import seconds_of

import hfta

BATCH, RATES = 32, [1e-4 * 1.4**trial for trial in range(8)]
SIZE = {
    "vocab_size": 256,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 256,
}
Rows = tuple[Tensor, ...]


class Logits(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        return self.inner(input_ids=ids, attention_mask=mask).logits


class Recurrent(nn.Module):
    def __init__(self, kind: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.embed, self.layers, self.head = nn.Embedding(256, 64), kind(64, 64, 2, batch_first=True), nn.Linear(64, 10)

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        return self.head(self.layers(self.embed(ids))[0][torch.arange(len(ids)), mask.sum(1) - 1])


def images(rows: int) -> Rows:
    return torch.randn(rows, 3, 32, 32), torch.randint(10, (rows,))


def sentences(rows: int) -> Rows:
    mask = torch.arange(32) < torch.randint(16, 33, (rows, 1))
    return torch.randint(3, 256, (rows, 32)), mask.long(), torch.randint(10, (rows,))


def text(rows: int) -> Rows:
    return *sentences(rows)[:2], torch.randint(256, (rows, 32))


def of_timm(name: str, **sizes: Any) -> Callable[[], nn.Module]:
    return lambda: timm.create_model(name, num_classes=10, **sizes)


def bert() -> Any:
    return transformers.BertForSequenceClassification(
        transformers.BertConfig(num_labels=10, max_position_embeddings=32, **SIZE)
    )


def gpt2() -> Any:
    config = transformers.GPT2Config(
        vocab_size=256, n_embd=64, n_layer=2, n_head=4, n_positions=32, bos_token_id=1, eos_token_id=2
    )
    return transformers.GPT2LMHeadModel(config)


def llama() -> Any:
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_key_value_heads=2, **SIZE))


@cache
def adapted() -> Any:
    return peft.get_peft_model(bert(), peft.LoraConfig(task_type="SEQ_CLS", r=4, target_modules=["query", "value"]))


# Each with its data and its number of steps.
MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[int], Rows], int]] = {
    "resnet": (of_timm("resnet18", channels=(16, 32, 64, 128), layers=(1, 1, 1, 1)), images, 100),
    "convnext": (of_timm("convnext_atto", depths=(1, 1, 2, 1), dims=(24, 48, 64, 96)), images, 100),
    "efficientnet": (of_timm("test_efficientnet"), images, 50),
    "vit": (of_timm("vit_tiny_patch16_224", img_size=32, patch_size=8, embed_dim=64, depth=4, num_heads=4), images, 60),
    "bert": (lambda: Logits(bert()), sentences, 60),
    "gpt2": (lambda: Logits(gpt2()), text, 50),
    "llama": (lambda: Logits(llama()), text, 60),
    "lora": (lambda: Logits(adapted()), sentences, 80),
    "lstm": (lambda: Recurrent(nn.LSTM), sentences, 150),
    "gru": (lambda: Recurrent(nn.GRU), sentences, 80),
}


def loss(scores: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(scores.flatten(0, -2), target.flatten())


def train_fused(build: Callable[[], nn.Module], data: Rows, validation: Rows) -> None:
    sweep = {"name": "bench", "method": "grid", "parameters": {"lr": RATES, "epochs": 1, "batch_size": BATCH}}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as said:
        hfta.tune(build, sweep, data, validation=validation, loss=loss, db=f"{folder}/db", threads=1, device="cpu")
    if "note:" in said.getvalue():
        say(said.getvalue())


def train_plainly(build: Callable[[], nn.Module], data: Rows, validation: Rows) -> None:
    for lr in RATES:
        model = build().train()
        optimizer = torch.optim.Adam([one for one in model.parameters() if one.requires_grad], lr, fused=True)
        for rows in torch.randperm(len(data[0])).split(BATCH):
            optimizer.zero_grad()
            loss(model(*(one[rows] for one in data[:-1])), data[-1][rows]).backward()
            optimizer.step()
        with torch.no_grad():
            loss(model.eval()(*validation[:-1]), validation[-1]).item()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", type=names_among(MODELS), default=list(MODELS))
    parser.add_argument("--rounds", type=positive(int), default=3, help="each measures every model once (default: 3)")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # Its first use imports much of PyTorch.

    rounds: dict[str, list[dict[str, Any]]] = {name: [] for name in args.models}
    for name in args.models * args.rounds:
        build, make, steps = MODELS[name]
        build()  # This too may import.
        given = build, make(steps * BATCH), make(BATCH)
        sides = {"ours": train_fused, "plain": train_plainly}
        rounds[name].append(
            {"model": name} | {side: seconds_of(partial(train, *given)) for side, train in sides.items()}
        )
        print(json.dumps(rounds[name][-1]), flush=True)

    lines = []
    for name, rows in rounds.items():
        plain, ours = series(rows, "plain"), series(rows, "ours")
        lines.append([name, figure(plain), figure(ours), ratio(plain, [ours])])
    mean = statistics.geometric_mean(
        statistics.median(one["plain"] / one["ours"] for one in rows) for rows in rounds.values()
    )
    say("\n" + markdown(["Model", "PyTorch, s", "hfta-tune, s", "Ratio"], lines) + f"\n\nGeometric mean: {mean:.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
