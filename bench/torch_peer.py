"""PyTorch with its fused Adam: one trial at a time, or torch.func.vmap over stacked trials."""

import copy
from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap
from torch.nn.functional import cross_entropy
from workloads import Run, Workload


def make_model(workload: Workload) -> nn.Module:
    layers = [layer for shape in pairwise(workload.widths) for layer in (nn.Linear(*shape), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def make_batch(workload: Workload, device: str) -> tuple[Tensor, Tensor]:
    features = torch.randn(workload.batch_size, workload.widths[0], device=device)
    return features, torch.randint(workload.widths[-1], (workload.batch_size,), device=device)


def adam_run(parameters: Iterable[Tensor], loss: Callable[[], Tensor], trials: int, device: str) -> Run:
    optimizer = torch.optim.Adam(parameters, 1e-5, fused=True)
    steps = 1 if device == "cpu" else 20

    def run() -> int:
        for _ in range(steps):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
        if device != "cpu":
            torch.cuda.synchronize()
        return trials * steps

    return run


def one_at_a_time(workload: Workload, threads: int, device: str) -> Run:
    torch.set_num_threads(threads)
    features, labels = make_batch(workload, device)
    model = make_model(workload).to(device)
    return adam_run(model.parameters(), lambda: cross_entropy(model(features), labels), 1, device)


def stacked(workload: Workload, trials: int, threads: int, device: str) -> Run:
    torch.set_num_threads(threads)
    features, labels = make_batch(workload, device)
    models = [make_model(workload).to(device) for _ in range(trials)]
    parameters, _ = stack_module_state(models)
    skeleton = copy.deepcopy(models[0]).to("meta")
    losses = vmap(lambda weights: cross_entropy(functional_call(skeleton, weights, (features,)), labels))
    return adam_run(parameters.values(), lambda: losses(parameters).sum(), trials, device)
