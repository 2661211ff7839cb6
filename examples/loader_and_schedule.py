"""A convolutional network with live augmentation in its DataLoader, AdamW and a one-cycle schedule."""

from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

import hfta

digits = load_digits()
images, labels = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16, torch.tensor(digits.target)


class Shifted(Dataset[tuple[Tensor, Tensor]]):
    def __len__(self) -> int:
        return 1400

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        return images[row].roll(torch.randint(-1, 2, (2,)).tolist(), (1, 2)), labels[row]


def net(dropout: float) -> nn.Module:
    features = nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(dropout), nn.Linear(128, 10))


def optimizer(model: nn.Module, lr: float, weight_decay: float, total_steps: int) -> dict[str, Any]:
    adamw = torch.optim.AdamW(model.parameters(), weight_decay=weight_decay)
    cycle = torch.optim.lr_scheduler.OneCycleLR(adamw, lr, total_steps)
    return {"optimizer": adamw, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}


space = {"lr": [0.003, 0.01, 0.03, 0.1], "weight_decay": [0.01, 0.3], "dropout": [0.0, 0.2], "epochs": 6}
result = hfta.tune(
    net,
    {"name": "shifted digits", "method": "grid", "metric": "val_accuracy", "parameters": space},
    DataLoader(Shifted(), batch_size=64, shuffle=True),
    validation=TensorDataset(images[1400:], labels[1400:]),
    optimizer=optimizer,
)
print(result)
