"""hfta.fuse and hfta.optim, beside the same modules under torch.optim."""

import io
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
import zoo
from test_models import CASES
from test_unfusable import hook, with_extra
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.utils._pytree import tree_map

import hfta

# With weight decay, a tiny eps would let Adam blow up the rounding in a gradient that is truly zero.
SETTINGS: dict[str, dict[str, Any]] = {
    "SGD": {"momentum": [0, 0.5, 0.9], "nesterov": [False, True, False]},
    "Adam": {"betas": [(0.9, 0.999), (0.5, 0.9), (0.0, 0.99)], "eps": [1e-3, 1e-8, 2e-3]},
    "AdamW": {},
    "RMSprop": {"alpha": [0.9, 0.99, 0.5], "momentum": [0.3, 0, 0.6]},
    "Adadelta": {"rho": [0.9, 0.5, 0.7]},
}


@pytest.fixture(autouse=True)
def in_double() -> None:
    torch.set_default_dtype(torch.float64)


def check(
    modules: list[nn.Module], make_data: Callable[[int], Any], loss: Callable[..., Any], kind: str = "Adam"
) -> None:
    fused = hfta.fuse(modules)
    settings = {"lr": [0.01, 0.003, 0.02], "weight_decay": [0.1, 0, 0.02], **SETTINGS[kind]}
    clip_norms = [0, 0.05, 100]
    optimizers = [getattr(hfta.optim, kind)(fused.parameters(), clip_norm=clip_norms, **settings)]
    for index, module in enumerate(modules):
        own = {name: values[index] for name, values in settings.items()}
        optimizers.append(getattr(torch.optim, kind)(module.parameters(), **own))
    schedules = [CosineAnnealingLR(optimizer, 5, eta_min=0.001) for optimizer in optimizers]

    for rows in 8, 8, 5, 8:
        *inputs, target = make_data(rows)
        outputs = fused(*inputs)
        sum(loss(tree_map(lambda all, i=i: all[i], outputs), target) for i in range(len(fused))).backward()
        for module, clip_norm in zip(modules, clip_norms, strict=True):
            loss(module(*inputs), target).backward()
            if clip_norm:
                nn.utils.clip_grad_norm_(module.parameters(), clip_norm)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        torch.save(optimizers[0].state_dict(), file := io.BytesIO())
        optimizers[0].load_state_dict(torch.load(io.BytesIO(file.getvalue())))

    outputs = fused.eval()(*inputs)
    for index, (module, trained) in enumerate(zip(modules, fused.unfuse(), strict=True)):
        torch.testing.assert_close(trained.state_dict(), module.state_dict(), rtol=1e-7, atol=1e-8)
        torch.testing.assert_close(tree_map(lambda all, i=index: all[i], outputs), module.eval()(*inputs))


@pytest.mark.filterwarnings("error:the modules run one by one")
@pytest.mark.parametrize("name", ["resnet", "lstm", "translator", "vit", "two_towers", "centred", "normed"])
def test_modules(name: str) -> None:
    build, make_data, loss, *_ = CASES[name]
    check([build() for _ in range(3)], make_data, loss)


@pytest.mark.filterwarnings("error:the modules run one by one")
@pytest.mark.parametrize("kind", SETTINGS)
def test_optimizers(kind: str) -> None:
    def tied(slope: float) -> nn.Module:
        twice = nn.Linear(6, 6)
        return nn.Sequential(twice, nn.LeakyReLU(slope), twice)

    check([tied(slope) for slope in (0.1, 0.2, 0.3)], zoo.table, F.cross_entropy, kind)


def test_what_cannot_be_fused_is_named_and_still_right() -> None:
    with pytest.warns(UserWarning, match="has a hook on a gradient"):
        check([nn.Sequential(with_extra(hook)(), nn.BatchNorm1d(3)) for _ in range(3)], zoo.table, F.cross_entropy)
    with pytest.warns(UserWarning, match="at index 2 makes other calls"):
        check(
            [nn.Sequential(zoo.Mlp(), last) for last in (nn.ReLU(), nn.ReLU(), nn.Tanh())], zoo.table, F.cross_entropy
        )


def test_each_module_has_its_own_dropout() -> None:
    fused = hfta.fuse(nn.Sequential(nn.Linear(1, 4000), nn.Dropout(rate)) for rate in (0.1, 0.5, 0.5))

    def dropped(seed: int) -> Any:
        torch.manual_seed(seed)
        return fused(torch.ones(1)) == 0

    assert dropped(1).double().mean(1).tolist() == pytest.approx([0.1, 0.5, 0.5], abs=0.03)
    assert dropped(1).equal(dropped(1)) and not dropped(1).equal(dropped(2)) and not dropped(1)[1].equal(dropped(1)[2])
    fused.eval()
    assert not dropped(1).any()


def test_a_module_that_diverges_harms_no_other() -> None:
    modules = [nn.Linear(3, 2) for _ in range(2)]
    fused, x = hfta.fuse(modules), torch.randn(4, 3)
    optimizer = hfta.optim.SGD(fused.parameters(), [0, 1e300], clip_norm=[1, 0])
    for _ in range(4):
        fused(x).square().sum().backward()
        optimizer.step()
    still, diverged = fused(x)
    torch.testing.assert_close(still, modules[0](x))
    assert diverged.isnan().all()


def test_mistakes() -> None:
    with pytest.raises(ValueError, match='modules 0 and 1 differ in "weight"'):
        hfta.fuse([nn.Linear(2, 3), nn.Linear(2, 4)])
    with pytest.raises(ValueError, match="lr must be one value or a list of 2"):
        hfta.optim.Adam(hfta.fuse([nn.Linear(2, 3)] * 2).parameters(), lr=[0.1, 0.2, 0.3])
