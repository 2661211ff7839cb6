"""Ordinary modules fuse, and each trial matches its training alone."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import pytest
import torch
import torch.nn.functional as F
import zoo
from solo import backends, check_against_solo
from torch import Tensor, nn

RATE = {"min": 0.1, "max": 0.5}


def segmented_images(rows: int) -> Any:
    return zoo.images(rows)[0], torch.randint(zoo.CLASSES, (rows, 8, 8))


def mixed_data(rows: int) -> Any:
    x, labels = zoo.table(rows)
    return {"tokens": zoo.words(rows), "weight": torch.rand(rows)}, x, {"label": labels, "amount": torch.randn(rows)}


CASES: dict[str, Any] = {
    "mlp": (zoo.Mlp, zoo.table, F.cross_entropy, {"dropout": RATE, "label_smoothing": RATE}),
    "lenet": (zoo.LeNet, zoo.images, F.nll_loss),
    "resnet": (zoo.ResNet, zoo.images, nn.CrossEntropyLoss()),
    "unet": (zoo.UNet, segmented_images, F.cross_entropy),
    "vae": (zoo.Vae, lambda rows: (torch.randn(rows, 6),) * 2, zoo.vae_loss, {"beta": RATE}),
    "lstm": (partial(zoo.Recurrent, "LSTM"), zoo.sentences, F.cross_entropy),
    "gru": (partial(zoo.Recurrent, "GRU"), zoo.sentences, F.cross_entropy),
    "cell_loop": (zoo.CellLoop, zoo.table, F.cross_entropy),
    "encoder": (zoo.Encoder, zoo.sentences, F.cross_entropy),
    "translator": (zoo.Translator, lambda rows: tuple(zoo.words(rows) for _ in range(3)), zoo.token_loss),
    "gpt": (zoo.Gpt, lambda rows: (zoo.words(rows), zoo.words(rows)), zoo.token_loss),
    "vit": (zoo.Vit, zoo.images, F.cross_entropy),
    "two_towers": (zoo.TwoTowers, mixed_data, zoo.two_losses, {"gamma": {"min": 1, "max": 3}}),
    "experts": (zoo.Experts, zoo.table, F.cross_entropy),
    "centred": (zoo.Centred, zoo.table, F.cross_entropy),
    "normed": (zoo.Normed, zoo.table, F.cross_entropy),
    "checkpointed": (zoo.Checkpointed, zoo.table, F.cross_entropy, {"dropout": RATE}, zoo.Mlp),
}


@pytest.fixture(params=[torch.float64, torch.float32], ids=str)
def each_type(request: pytest.FixtureRequest) -> None:
    torch.set_default_dtype(request.param)


@pytest.mark.usefixtures("each_type")
@pytest.mark.parametrize("name", CASES)
def test_fuses_and_matches_solo(name: str) -> None:
    check_against_solo(*CASES[name])
    assert backends() in (["rows"], ["lanes"])


@pytest.mark.usefixtures("each_type")
def test_adapters_share_their_frozen_base() -> None:
    first, norm, second = nn.Linear(6, 300), nn.BatchNorm1d(300), nn.Linear(300, zoo.CLASSES)
    base = nn.ModuleList([first, norm, second])
    before = copy.deepcopy(base.state_dict())

    def adapted(alpha: float) -> nn.Module:
        return nn.Sequential(zoo.Lora(first, alpha), norm, nn.Tanh(), zoo.Lora(second, alpha))

    def adapted_copy(alpha: float) -> nn.Module:
        return copy.deepcopy(adapted(alpha))

    result = check_against_solo(adapted, zoo.table, F.cross_entropy, {"alpha": RATE}, adapted_copy)

    assert backends() in (["rows"], ["lanes"])
    torch.testing.assert_close(base.state_dict(), before, rtol=0, atol=0)
    assert result.model.get_parameter("0.base.weight").data_ptr() == first.weight.data_ptr()
    checkpoints = [file.read_bytes() for file in Path().rglob("*.safetensors")]
    assert len(checkpoints) == 3 and all(b"0.a" in file and b"base" not in file for file in checkpoints)


def test_a_module_that_is_handed_out_twice_is_copied() -> None:
    module = zoo.Mlp()
    check_against_solo(lambda: module, zoo.table, F.cross_entropy, build_alone=partial(copy.deepcopy, module))


def test_a_number_that_the_constructor_draws_belongs_to_its_trial() -> None:
    class Scaled(zoo.Mlp):
        def __init__(self) -> None:
            super().__init__()
            self.scale = torch.rand(()).item()

        def forward(self, x: Tensor) -> Tensor:
            return super().forward(x) * self.scale

    check_against_solo(Scaled, zoo.table, F.cross_entropy)
    assert backends() in (["rows"], ["lanes"])
