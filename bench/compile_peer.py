"""PyTorch at its fastest: torch.compile of a whole vmapped step, with Adam, replayed as a CUDA graph on a GPU.

Each trial has its own learning rate. Like the JAX peer, it keeps no running statistics for batch norm, and one launch
runs GPU_STEPS steps. Both can only make it faster.
"""

import copy
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, replace_all_batch_norm_modules_, stack_module_state, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy
from torch_peer import make_batch, make_model
from workloads import GPU_STEPS, Run, Transformer, Workload

Weights = dict[str, Tensor]
WARM_UP_STEPS = 3  # The first compiles, and times kernels, which a capture does not allow.


def make_step(
    models: list[nn.Module], rates: Tensor, features: Tensor, labels: Tensor
) -> tuple[Callable[[], None], Weights]:
    """A step of Adam for all the models, and their stacked weights, which it updates in place. It never waits."""
    trainable, buffers = stack_module_state([replace_all_batch_norm_modules_(model) for model in models])
    weights = {name: weight.detach() for name, weight in trainable.items()}
    moments = {name: (torch.zeros_like(weight), torch.zeros_like(weight)) for name, weight in weights.items()}
    steps = torch.zeros((), device=rates.device)
    skeleton = copy.deepcopy(models[0]).to("meta")

    def loss(weights: Weights, buffers: Weights) -> Tensor:
        return cross_entropy(functional_call(skeleton, (weights, buffers), (features,)), labels)

    def step() -> None:
        steps.add_(1)
        for name, gradient in vmap(grad(loss))(weights, buffers).items():
            first, second = moments[name]
            first.copy_(0.9 * first + 0.1 * gradient)
            second.copy_(0.999 * second + 0.001 * gradient * gradient)
            rate = rates.view(-1, *[1] * (gradient.dim() - 1)) / (1 - 0.9**steps)
            weights[name].sub_(rate * first / ((second / (1 - 0.999**steps)).sqrt() + 1e-8))

    return step, weights


def captured(step: Callable[[], None], device: str) -> Callable[[], None]:
    """Replays GPU_STEPS steps, and waits for them.

    The mode "reduce-overhead" would also give a graph, but checks its guards in Python at each step.
    """
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_STEPS):
                step()
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(GPU_STEPS):
                step()

    def replay(_tensors: object = step) -> None:  # A graph has only their addresses, and does not keep them alive.
        graph.replay()
        torch.cuda.synchronize(device)

    return replay


def compiled(workload: Workload, trials: int, device: str) -> Run:
    models = [make_model(workload).to(device) for _ in range(trials)]
    rates = torch.linspace(1e-6, 1e-5, trials, device=device)
    step, _ = make_step(models, rates, *make_batch(workload, device))
    compiled_step = torch.compile(step, fullgraph=True, dynamic=False)
    plain_attention = isinstance(workload.model, Transformer)  # As in torch_peer.stacked.

    def one_step() -> None:
        with sdpa_kernel(SDPBackend.MATH) if plain_attention else nullcontext():
            compiled_step()

    train, steps = (one_step, 1) if device == "cpu" else (captured(one_step, device), GPU_STEPS)

    def run() -> int:
        train()
        return trials * steps

    return run
