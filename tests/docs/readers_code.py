"""The code that docs/python.md leaves to its reader. It is also that page's net.py."""

import torch
from torch import nn


class Net(nn.Sequential):
    def __init__(self, dropout: float = 0.0, hidden: int = 8) -> None:
        super().__init__(nn.Linear(11, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, 3))


def load_pretrained() -> nn.Module:
    return Net()


loader = [(torch.randn(8, 11), torch.randint(3, (8,)))] * 2
