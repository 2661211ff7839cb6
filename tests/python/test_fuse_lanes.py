"""hfta.fuse in float32, where it runs on lane kernels, beside the same modules alone."""

import pytest
import torch
from torch import nn

import hfta
from hfta import _core

pytestmark = pytest.mark.filterwarnings("error:the modules run one by one")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Conv2d(1, 4, 3, bias=False),
            nn.BatchNorm2d(4),
            nn.Softplus(),
            nn.Conv2d(4, 4, 3),
            nn.Tanh(),
            nn.Flatten(),
        )
        self.first, self.second = nn.Linear(256, 3), nn.Linear(256, 2)

    def forward(self, x):
        hidden = self.trunk(x)
        return self.first(hidden), self.second(hidden)


@pytest.fixture
def backends(monkeypatch):
    """Of the recordings so far."""
    names, record = [], _core.Forward

    def noting(*arguments):
        forward = record(*arguments)
        names.append(forward.backend())
        return forward

    monkeypatch.setattr(_core, "Forward", noting)
    return names


def total(outputs):
    return sum(output.sin().sum() for output in outputs)


def one_pass(model, x):
    total(model(x)).backward()


def two_passes_before_backward(model, x):
    (total(model(x)) + total(model(x.flip(-1) * 2))).backward()


def backward_twice(model, x):
    loss = total(model(x))
    loss.backward(retain_graph=True)
    loss.backward()


def second_derivative(model, x):
    gradients = torch.autograd.grad(total(model(x)), list(model.parameters()), create_graph=True)
    sum(gradient.square().sum() for gradient in gradients).mul(1e-3).backward()


def unused_head(model, x):
    total(model(x)[:1]).backward()


def evaluation_before_backward(model, x):
    loss = total(model(x))
    with torch.no_grad():
        model(x + 1)
    loss.backward()


@pytest.mark.parametrize("count", [7, 19])
@pytest.mark.parametrize(
    "use",
    [one_pass, two_passes_before_backward, backward_twice, second_derivative, unused_head, evaluation_before_backward],
)
def test_gradients_and_buffers_are_those_of_each_module(use, count, backends):
    torch.manual_seed(0)
    modules = [Net() for _ in range(count)]
    fused, x = hfta.fuse(modules), torch.randn(16, 1, 12, 12)
    for model in fused, *modules:
        use(model, x)
    assert backends[0] == "lanes"
    for index, module in enumerate(modules):
        for stack, own in zip(fused.parameters(), module.parameters(), strict=True):
            assert (stack.grad is None) == (own.grad is None)
            if own.grad is not None:
                assert (stack.grad[index] - own.grad).norm() <= 1e-4 * own.grad.norm()
    for module, trained in zip(modules, fused.unfuse(), strict=True):
        torch.testing.assert_close(trained.state_dict(), module.state_dict())


def test_results_outlast_later_passes(backends):
    modules = [Net().eval() for _ in range(8)]
    fused, x = hfta.fuse(modules), torch.randn(16, 1, 12, 12)
    with torch.inference_mode():
        earlier, _ = fused(x), fused(-x)
        torch.testing.assert_close(earlier[0], torch.stack([module(x)[0] for module in modules]))
    assert backends == ["lanes"]


def test_an_input_gets_its_gradient(backends):
    modules = [Net() for _ in range(8)]
    x = torch.randn(16, 1, 12, 12, requires_grad=True)
    (got,) = torch.autograd.grad(total(hfta.fuse(modules)(x)), x)
    (wanted,) = torch.autograd.grad(sum(total(module(x)) for module in modules), x)
    assert (got - wanted).norm() <= 1e-4 * wanted.norm()


def test_large_layers_stay_off_lanes(backends):
    hfta.fuse([nn.Linear(1024, 1024) for _ in range(2)])(torch.randn(4, 1024))
    assert backends == ["rows"]
