"""A small Transformer of characters, on an endless stream of batches, with warm-up, clipping and accumulation."""

from collections.abc import Iterator
from itertools import islice
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import hfta

CONTEXT, WIDTH = 24, 32
text = torch.tensor(list("".join(topics.values()).encode("ascii", "ignore")))  # Python's own manual.


class Writer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.characters, self.places = nn.Embedding(128, WIDTH), nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.block = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.head = nn.Linear(WIDTH, 128)

    def forward(self, window: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        return self.head(self.block(self.characters(window) + self.places, mask, is_causal=True))


def windows(part: Tensor) -> Iterator[Tensor]:
    while True:
        yield part[torch.randint(len(part) - CONTEXT, (16, 1)) + torch.arange(CONTEXT + 1)]


def step(model: nn.Module, window: Tensor) -> Tensor:
    return F.cross_entropy(model(window[:, :-1]).flatten(0, 1), window[:, 1:].flatten())


space = {"lr": [0.002, 0.005, 0.01, 0.02], "beta2": [0.95, 0.99], "optimizer": "adamw", "weight_decay": 0.1}
space |= {"decay_biases": False, "clip_norm": 1, "accumulate": 2, "epochs": 4}
space |= {"schedule": "cosine", "interval": "step", "lr_floor": 0.1, "warmup_epochs": 0.5}
result = hfta.tune(
    Writer,
    {"method": "grid", "steps_per_epoch": 40, "parameters": space},
    lambda: windows(text[:-20_000]),
    validation=lambda: islice(windows(text[-20_000:]), 10),
    step=step,
)
print(result)
