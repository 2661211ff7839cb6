"""hfta.fuse and hfta.optim, beside the same modules under torch.optim."""

import copy
import io
import itertools
import random
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any

import pytest
import torch
import torch.nn.functional as F
import zoo
from test_models import CASES
from test_unfusable import hook, with_extra
from torch import Tensor, nn
from torch.nn.utils import parametrizations, prune
from torch.optim import lr_scheduler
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
    schedules = [lr_scheduler.CosineAnnealingLR(optimizer, 5, eta_min=0.001) for optimizer in optimizers]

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


# Below, one loop of a user's runs on each module alone, and then on the fused module.

RATES = [0.1, 0.03, 0.2]
stays_fused = pytest.mark.filterwarnings("error:the modules run one by one")
may_run_apart = pytest.mark.filterwarnings("ignore:the modules run one by one")
GAIN = 1.0


class Net(nn.Module):
    """Its first layer has as many units as there are modules, so that a mistaken axis raises no error."""

    offset = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(6, 3, bias=False), nn.BatchNorm1d(3), nn.Linear(3, 4)
        self.activation: nn.Module = nn.LeakyReLU(0.1)
        self.scale, self.settings, self.shift = 1.0, SimpleNamespace(gains=[1.0]), torch.zeros(4)
        self.temperature = nn.Buffer(torch.tensor(1.0))

    def features(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.first(x)))

    def anneal(self, factor: float) -> None:
        self.scale *= factor

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.features(x) * self.scale * self.settings.gains[0] * GAIN + self.offset
        return (self.last(hidden) + self.shift * torch.arange(4)) / self.temperature


def nothing(*_: Any) -> None:
    pass


def check_loop(
    build: Callable[[], nn.Module] = Net,
    *,
    edit: Callable[[Any, int], Any] = nothing,
    edit_given: Callable[[Any, int], Any] = nothing,
    after_backward: Callable[[Any], Any] = nothing,
    penalty: Callable[[Any], Any] = lambda _: 0,
    groups: Callable[[Any], Any] = lambda model: model.parameters(),
    optimizer: Callable[..., Any] | None = None,
) -> None:
    """Before each step, `edit` gets the model that is trained, and `edit_given` each module that was built."""
    batches = [(torch.randn(8, 6), torch.randint(4, (8,))) for _ in range(6)]

    def built(seed: int) -> nn.Module:
        torch.manual_seed(seed)
        return build()

    def train(model: nn.Module, given: list[nn.Module], stepper: Any) -> None:
        for step, (x, y) in enumerate(batches):
            edit(model, step)
            for module in given:
                edit_given(module, step)
            stepper.zero_grad()
            outputs = model(x) if isinstance(model, hfta.FusedModule) else [model(x)]
            (sum(F.cross_entropy(scores, y) for scores in outputs) + penalty(model)).backward()
            after_backward(model)
            stepper.step()

    wanted = []
    for seed, rate in enumerate(RATES):
        module = built(seed)
        train(module, [module], (optimizer or partial(torch.optim.AdamW, lr=rate, eps=1e-3))(groups(module)))
        wanted.append((module.state_dict(), module.eval()(batches[0][0])))
    given = [built(seed) for seed in range(len(RATES))]
    fused = hfta.fuse(given)
    train(fused, given, (optimizer or partial(hfta.optim.AdamW, lr=RATES, eps=1e-3))(groups(fused)))
    for module, own in zip(fused.unfuse(), wanted, strict=True):
        torch.testing.assert_close((module.state_dict(), module.eval()(batches[0][0])), own, rtol=1e-7, atol=1e-8)


def decayed(chosen: Callable[[Any], bool]) -> Callable[[nn.Module], Any]:
    return lambda model: [
        {"params": [p for p in model.parameters() if chosen(p)], "weight_decay": 0.5},
        {"params": [p for p in model.parameters() if not chosen(p)], "weight_decay": 0},
    ]


@pytest.mark.parametrize(
    "chosen",
    [
        lambda p: p.dim() >= 2,
        lambda p: p.ndim != 1,
        lambda p: p.data.ndimension() not in (0, 1),
        lambda p: len(p.shape) > 1,
        lambda p: len(p.size()) == 2,
    ],
)
def test_a_choice_by_the_number_of_axes_is_refused(chosen: Callable[[Any], bool]) -> None:
    with pytest.raises((ValueError, TypeError), match=r"stacked on a new axis 0.*p\[0\].dim\(\)"):
        check_loop(groups=decayed(chosen))


@stays_fused
def test_groups_by_a_slice_or_by_the_type_of_layer() -> None:
    check_loop(groups=decayed(lambda p: (p if type(p) is nn.Parameter else p[0]).dim() >= 2))
    check_loop(groups=lambda model: [{"params": [one.weight for one in model.modules() if isinstance(one, nn.Linear)]}])


def test_parameters_are_still_stacked_tensors() -> None:
    modules = [nn.Linear(5, 2) for _ in range(3)]
    fused = hfta.fuse(modules)
    weight, wanted = fused.weight, torch.stack([module.weight for module in modules])
    assert weight.shape == wanted.shape and weight.shape[1:].numel() == 10 and [1] * (weight.dim() - 1) == [1, 1]
    assert torch.zeros(*weight.shape).shape == (3, 2, 5) and repr(weight.shape) == repr(wanted.shape)
    torch.testing.assert_close((weight, weight.mean(0)), (wanted, wanted.mean(0)))
    assert (weight - wanted).abs().max().item() == 0
    fused(torch.ones(5)).sum().backward()
    torch.testing.assert_close(weight.grad, torch.ones(3, 2, 5))
    with pytest.raises(ValueError, match="through fused.apply"):
        nn.init.xavier_uniform_(weight)


def gradients(model: nn.Module) -> list[Tensor]:
    return [p.grad for p in model.parameters() if p.grad is not None]


def clip_by_hand(model: nn.Module) -> None:
    norm = sum((one.detach() ** 2).sum() for one in gradients(model)) ** 0.5
    for p in model.parameters():
        assert p.grad is not None
        p.grad = p.grad * torch.clamp(0.3 / norm, max=1)


def normalize_flattened(model: nn.Module) -> None:
    norm = torch.cat([one.view(-1) for one in gradients(model)]).norm()
    for one in gradients(model):
        one.data /= norm


@stays_fused
@pytest.mark.parametrize(
    "change",
    [
        lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.5),
        lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.1, torch.inf, error_if_nonfinite=True),
        lambda model: nn.utils.clip_grad_norm_(model.last.parameters(), 0.5, 1, foreach=True),
        lambda model: nn.utils.clip_grad_value_(model.parameters(), 0.05),
        lambda model: [p.grad.mul_(p.detach().norm() / (p.grad.std() + 1)) for p in model.parameters()],
        clip_by_hand,
        normalize_flattened,
    ],
)
def test_each_module_has_its_own_norm(change: Callable[[Any], Any]) -> None:
    check_loop(after_backward=change)


@stays_fused
def test_a_penalty_on_the_weights() -> None:
    check_loop(
        penalty=lambda model: 0.1 * sum(p.norm() + p.abs().mean() + p.square().sum() for p in model.parameters())
    )
    check_loop(penalty=lambda model: nn.utils.parameters_to_vector(model.parameters()).norm())
    check_loop(penalty=lambda model: sum((p - p.detach().clone() / 2).norm() for p in model.parameters()))


def test_what_would_mix_the_gradients_is_refused() -> None:
    with pytest.raises(ValueError, match="a value for each module.*tolist"):
        check_loop(after_backward=lambda model: gradients(model)[0].norm().item())
    with pytest.raises(ValueError, match="over axis 0 would mix"):
        check_loop(after_backward=lambda model: gradients(model)[0].mean(0))


def test_the_norm_of_each_module_can_be_read() -> None:
    fused = hfta.fuse(nn.Linear(1, 1, bias=False) for _ in range(2))
    (fused(torch.ones(1)).flatten() * torch.tensor([3.0, -4.0])).sum().backward()
    norms = nn.utils.clip_grad_norm_(fused.parameters(), 1)
    assert norms.tolist() == [3, 4] and f"{norms:.1f}" == "[3.0, 4.0]"
    (gradient,) = torch.autograd.grad(fused(torch.ones(1)).sum(), [fused.weight])
    assert gradient.norm().tolist() == [1, 1]


@stays_fused
@pytest.mark.parametrize("kind", ["SGD", "Adam", "NAdam", "RAdam", "Adamax", "Adagrad", "ASGD", "Rprop"])
def test_elementwise_optimizers_of_pytorch(kind: str) -> None:
    check_loop(optimizer=partial(getattr(torch.optim, kind), lr=0.05))


@pytest.mark.parametrize("kind", ["Adafactor", "Muon", "LBFGS"])
def test_other_optimizers_of_pytorch_are_refused(kind: str) -> None:
    fused = hfta.fuse(nn.Linear(3, 3) for _ in range(3))
    with pytest.raises(TypeError, match=f"{kind} is not elementwise"):
        getattr(torch.optim, kind)(fused.parameters()).step(lambda: fused(torch.ones(3)).sum().backward() or 0.0)


def test_a_grad_scaler_may_skip_only_what_all_modules_would() -> None:
    fused, scaler = hfta.fuse(nn.Linear(1, 1, bias=False) for _ in range(2)).float(), torch.amp.GradScaler("cpu")
    optimizer, before = hfta.optim.SGD(fused.parameters(), [0.5, 1]), fused.state_dict()["weight"].clone()

    def step(*factors: float) -> None:
        optimizer.zero_grad()
        scaler.scale((fused(torch.ones(1).float()).flatten() * torch.tensor(factors)).sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    step(1, 2)
    step(torch.inf, torch.inf)
    torch.testing.assert_close((before - fused.weight).flatten().tolist(), [0.5, 2.0], rtol=0, atol=1e-6)
    with pytest.raises(ValueError, match="module 1 are not finite.*bfloat16"):
        step(1, torch.inf)


def unit(tensor: Tensor) -> Tensor:
    return tensor / tensor.norm()


def halve_gradient(parameter: Any) -> None:
    parameter.grad = unit(parameter.grad) / 2


HOOKS: dict[str, Callable[[Any], Any]] = {
    "forward": lambda net: net.first.register_forward_hook(lambda _, __, out: out.tanh()),
    "before forward": lambda net: net.last.register_forward_pre_hook(lambda _, args: unit(args[0])),
    "backward": lambda net: net.last.register_full_backward_hook(lambda _, into, __: (unit(into[0]),)),
    "before backward": lambda net: net.last.register_full_backward_pre_hook(lambda _, out: (unit(out[0]),)),
    "root forward": lambda net: net.register_forward_hook(lambda _, __, out: unit(out)),
    "root before forward": lambda net: net.register_forward_pre_hook(lambda _, args: args[0].abs()),
    "root before backward": lambda net: net.register_full_backward_pre_hook(lambda _, out: (unit(out[0]),)),
    "tensor": lambda net: net.last.weight.register_hook(lambda gradient: unit(gradient - gradient.mean(0))),
    "accumulated": lambda net: net.last.weight.register_post_accumulate_grad_hook(halve_gradient),
}


@may_run_apart
@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("where", ["before fusing", "edit", "edit_given"])
@pytest.mark.parametrize("kind", HOOKS)
def test_hooks(kind: str, where: str) -> None:
    handles: dict[int, Any] = {}

    def add(net: nn.Module) -> nn.Module:
        handles[id(net)] = HOOKS[kind](net)
        return net

    def add_then_remove(net: nn.Module, step: int) -> None:
        if step == 2:
            add(net)
        if step == 4:
            handles[id(net)].remove()

    if where == "before fusing":
        check_loop(lambda: add(Net()), edit_given=lambda net, step: step == 4 and handles[id(net)].remove())
    else:
        check_loop(**{where: add_then_remove})  # type: ignore[arg-type]


@may_run_apart
def test_a_hook_is_called_once_for_each_module() -> None:
    seen, fused = [], hfta.fuse(nn.Sequential(nn.Linear(2, 5)) for _ in range(3))
    fused(torch.ones(2))
    with fused.get_submodule("0").register_forward_hook(lambda module, _, out: seen.append((type(module), out.shape))):
        fused(torch.ones(2))
    with nn.modules.module.register_module_forward_hook(lambda module, _, out: seen.append((type(module), out.shape))):
        fused(torch.ones(2))
    fused(torch.ones(2))
    assert seen == [(nn.Linear, (5,))] * 3 + [(nn.Linear, (5,)), (nn.Sequential, (5,))] * 3


def initialize(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear):
        nn.init.eye_(layer.weight)


EDITS: dict[str, Callable[[Any], Any]] = {
    "number": lambda net: setattr(net, "scale", 3.0),
    "number in a layer": lambda net: setattr(net.activation, "negative_slope", 0.9),
    "number in an object": lambda net: net.settings.gains.insert(0, 3.0),
    "by a method": lambda net: net.anneal(0.5),
    "layer": lambda net: setattr(net, "activation", nn.Tanh()),
    "tensor": lambda net: setattr(net, "shift", torch.ones(4)),
    "tensor in place": lambda net: net.shift.data.add_(1),
    "buffer": lambda net: setattr(net, "temperature", torch.tensor(0.3)),
    "buffer in place": lambda net: net.temperature.fill_(0.3),
    "mode": lambda net: net.eval(),
    "mode of a layer": lambda net: net.norm.eval(),
    "mode by type": lambda net: [one.eval() for one in net.modules() if isinstance(one, nn.BatchNorm1d)],
    "frozen": lambda net: net.first.requires_grad_(False),
    "applied": lambda net: net.apply(lambda one: isinstance(one, nn.BatchNorm1d) and one.requires_grad_(False).eval()),
}


@stays_fused
@pytest.mark.parametrize("where", ["edit", "edit_given"])
@pytest.mark.parametrize("kind", EDITS)
def test_changes_after_the_first_call(kind: str, where: str) -> None:
    check_loop(**{where: lambda net, step: step == 2 and EDITS[kind](net)})  # type: ignore[arg-type]


@stays_fused
def test_more_changes_after_the_first_call(monkeypatch: pytest.MonkeyPatch) -> None:
    check_loop(edit=lambda net, step: step == 2 and net.apply(initialize))
    check_loop(edit=lambda net, step: step == 2 and net.norm.reset_parameters())
    check_loop(edit=lambda net, _: net.train(), edit_given=lambda net, step: step % 3 and net.norm.eval())
    check_loop(edit=lambda net, _: net.eval(), edit_given=lambda net, _: net.train())
    check_loop(edit=lambda _, step: monkeypatch.setattr(Net, "offset", step // 2))
    check_loop(edit=lambda _, step: monkeypatch.setitem(globals(), "GAIN", 1 + step // 2))
    check_loop(
        lambda: Net().requires_grad_(False),
        edit_given=lambda net, step: (net if step > 2 else net.last).requires_grad_(),
    )


def test_an_attribute_that_changes_at_every_call() -> None:
    given, x = Net().eval(), torch.randn(2, 6)
    fused = hfta.fuse([given])
    with pytest.warns(UserWarning, match="changes at every call"):
        for step in range(12):
            given.scale = step
            torch.testing.assert_close(fused(x)[0], given(x))


def test_changes_that_a_stack_cannot_take_are_refused() -> None:
    given, x = [Net(), Net()], torch.randn(2, 6)
    fused = hfta.fuse(given)
    with pytest.raises(ValueError, match="after fusing.*unfuse"):
        prune.l1_unstructured(fused.last, "weight", 0.5)
    with pytest.raises(ValueError, match='"last.weight" cannot be added, removed or replaced'):
        fused.last = nn.Linear(3, 4)
    with pytest.raises(ValueError, match='its own value from "features".*Only forward'):
        fused.features(x)
    torch.testing.assert_close(fused(x)[1], given[1](x))
    given[1].last.requires_grad_(False)
    for _ in range(2):
        with pytest.raises(ValueError, match='modules 0 and 1 differ in "last.weight".*requires_grad'):
            fused(x)


class Stateful(Net):
    def __init__(self, factor: Callable[[Any], Any]) -> None:
        super().__init__()
        self.factor, self.steps, self.history, self.previous = factor, 0, [1.0], None
        self.generator, self.counter = random.Random(torch.initial_seed()), itertools.count(1)
        self.spare = nn.Linear(4, 4)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * self.factor(self)


def counted(net: Any) -> float:
    net.steps += 1
    return 2 if net.steps > 3 else 1


def remembered(net: Any) -> Tensor:
    net.previous = net.last.bias.detach() + (0 if net.previous is None else net.previous)
    return net.previous


def sometimes(net: Any) -> Any:
    return net.spare(torch.ones(4)) if net.generator.random() < 0.5 else 1


@may_run_apart
@pytest.mark.parametrize(
    "factor",
    [
        counted,
        remembered,
        sometimes,
        lambda net: net.history.append(0) or len(net.history),
        lambda net: next(net.counter) // 4 + 1,
    ],
)
def test_state_outside_tensors(factor: Callable[[Any], Any]) -> None:
    check_loop(lambda: Stateful(factor))


@may_run_apart
def test_state_in_a_closure_and_state_that_is_reset() -> None:
    def build() -> nn.Module:
        calls: list[None] = []
        return Stateful(lambda _: calls.append(None) or len(calls))  # type: ignore[func-returns-value]

    check_loop(build)
    check_loop(
        lambda: Stateful(remembered), edit=lambda net, step: setattr(net, "previous", None) if step == 3 else None
    )


@may_run_apart
def test_the_given_modules_may_be_trained_beside_the_fused_one() -> None:
    check([Stateful(counted) for _ in range(3)], zoo.table, F.cross_entropy)


@may_run_apart
def test_pytorchs_optimizers_cannot_pass_over_one_module() -> None:
    with pytest.raises(ValueError, match="only some of the modules.*hfta.optim"):
        check_loop(lambda: Stateful(sometimes), optimizer=torch.optim.Adam)


@may_run_apart
def test_closures_over_the_given_module() -> None:
    def build(factor: Callable[[Any], Any]) -> nn.Module:
        net: nn.Module = Stateful(lambda _: factor(net))
        return net

    fused = hfta.fuse([build(lambda net: net.training)])
    assert fused(torch.randn(2, 6)).any() and not fused.eval()(torch.randn(2, 6)).any()
    with pytest.raises(ValueError, match='reaches "last.bias" through a closure'):
        hfta.fuse([build(lambda net: net.last.bias)])(torch.randn(2, 6))


@stays_fused
def test_weights_that_are_also_held_elsewhere() -> None:
    class Holder(Net):
        def __init__(self, kind: type) -> None:
            super().__init__()
            self.biases = kind([self.last.bias])

        def forward(self, x: Tensor) -> Tensor:
            return super().forward(x) * self.biases[0]

    check_loop(lambda: Holder(list))
    with pytest.raises(ValueError, match='reaches "last.bias" through'):
        check_loop(lambda: Holder(tuple))


def test_weights_that_share_memory_are_refused() -> None:
    net = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2))
    net[1].weight = nn.Parameter(net.get_parameter("0.weight").t())
    with pytest.raises(ValueError, match='"0.weight" and "1.weight" share memory'):
        hfta.fuse([net])


@stays_fused
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        parametrizations.weight_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        lambda layer: torch.compile(layer, backend="eager"),
        lambda layer: layer.compile(backend="eager") or layer,
    ],
)
def test_layers_that_cannot_simply_be_copied(wrap: Callable[[Any], Any]) -> None:
    def build() -> nn.Module:
        net = Net()
        net.last = wrap(net.last)
        return net

    check_loop(build)


def test_a_pruned_weight_is_never_stale() -> None:
    fused = hfta.fuse([prune.identity(nn.Linear(2, 2), "weight")])
    nn.init.ones_(fused.weight_orig)
    assert vars(fused.unfuse()[0])["weight"].equal(torch.ones(2, 2)) and not hasattr(fused, "weight")


@stays_fused
def test_a_copy_of_the_fused_module_has_its_own_weights() -> None:
    given, x = [Net(), Net()], torch.randn(4, 6)
    fused = hfta.fuse(given)
    fused(x)
    torch.save(fused, file := io.BytesIO())
    copies = [
        copy.deepcopy(fused),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
        hfta.fuse([Net(), Net()]),
    ]
    copies[-1].load_state_dict(saved_and_loaded(fused.state_dict()))
    nn.init.zeros_(fused.last.weight)
    for one in copies:
        torch.testing.assert_close(one(x), torch.stack([module(x) for module in copy.deepcopy(given)]))


def saved_and_loaded(value: Any) -> Any:
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


SCHEDULERS: dict[str, Callable[[Any], Any]] = {
    "step": partial(lr_scheduler.StepLR, step_size=2),
    "lambda": partial(lr_scheduler.LambdaLR, lr_lambda=lambda step: 1 / (1 + step)),
    "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=4, eta_min=0.001),
    "restarts": partial(lr_scheduler.CosineAnnealingWarmRestarts, T_0=2),
    "one cycle": partial(lr_scheduler.OneCycleLR, max_lr=0.3, total_steps=10),
    "cyclic": partial(lr_scheduler.CyclicLR, base_lr=0.01, max_lr=0.1, step_size_up=2),
    "sequence": lambda optimizer: lr_scheduler.SequentialLR(
        optimizer, [lr_scheduler.LinearLR(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.5)], [5]
    ),
}


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_scheduler_resumes(name: str, kind: str) -> None:
    def start(library: Any, model: nn.Module, rate: Any) -> tuple[Any, Any]:
        optimizer = getattr(library, kind)(model.parameters(), rate)
        return optimizer, SCHEDULERS[name](optimizer)

    def train(model: nn.Module, optimizer: Any, scheduler: Any, steps: Iterable[int]) -> None:
        for step in steps:
            optimizer.zero_grad()
            (model(torch.ones(2)) - step).square().sum().backward()
            optimizer.step()
            scheduler.step()

    modules = [nn.Linear(2, 2) for _ in range(2)]  # As many as there are betas.
    fused = hfta.fuse(modules)
    train(fused, *(first := start(hfta.optim, fused, RATES[:2])), range(3))
    resumed = start(hfta.optim, fused, 1.0)
    for new, old in zip(resumed, first, strict=True):
        new.load_state_dict(saved_and_loaded(old.state_dict()))
    train(fused, *resumed, range(3, 8))
    for index, module in enumerate(modules):
        train(module, *(own := start(torch.optim, module, RATES[index])), range(8))
        assert resumed[1].get_last_lr()[0][index] == pytest.approx(own[1].get_last_lr()[0], rel=1e-12)
        torch.testing.assert_close(fused.unfuse()[index].state_dict(), module.state_dict())


def test_rates_can_be_set_but_not_compared() -> None:
    optimizer = hfta.optim.SGD(hfta.fuse([nn.Linear(2, 2)] * 2).parameters(), [0.1, 0.2])
    group = optimizer.param_groups[0]
    before = group["lr"]
    group["lr"] *= 2
    assert before.tolist() == [0.1, 0.2] and group["lr"].tolist() == [0.2, 0.4]
    group["lr"] = 0.5
    assert group["lr"].tolist() == [0.5, 0.5]
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    with pytest.raises(TypeError, match="ReduceLROnPlateau"):
        scheduler.step(1.0)
        scheduler.step(2.0)
