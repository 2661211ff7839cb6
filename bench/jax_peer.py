"""JAX: the whole training step jitted and vmapped over trials, with a learning rate per trial."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from workloads import Run, Workload

Weights = list[Array]  # A matrix and a bias per layer.
State = tuple[Weights, Weights, Weights]  # With Adam's two moments.


def loss(weights: Weights, x: Array, labels: Array) -> Array:
    for layer, (matrix, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        x = (jax.nn.relu(x) if layer else x) @ matrix + bias
    return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).mean()


def train(state: State, lr: Array, features: Array, labels: Array) -> State:
    """A step per batch. It leaves out Adam's bias correction, which can only make this peer faster."""

    def step(state: State, batch: tuple[Array, Array]) -> tuple[State, None]:
        weights, first, second = state
        gradients = jax.grad(loss)(weights, *batch)
        first = [0.9 * m + 0.1 * g for m, g in zip(first, gradients, strict=True)]
        second = [0.999 * v + 0.001 * g * g for v, g in zip(second, gradients, strict=True)]
        weights = [w - lr * m / (jnp.sqrt(v) + 1e-8) for w, m, v in zip(weights, first, second, strict=True)]
        return (weights, first, second), None

    if len(features) == 1:
        return step(state, (features[0], labels[0]))[0]
    return lax.scan(step, state, (features, labels))[0]


def stacked(workload: Workload, trials: int, device: str) -> Run:
    shapes = [shape for inputs, outputs in pairwise(workload.widths) for shape in ((inputs, outputs), (outputs,))]
    # A scan over 20 steps hides the cost of a call, which matters unless a step is long.
    steps = 20 if sum(map(np.prod, shapes)) < 10_000 or device != "cpu" else 1
    random = np.random.default_rng(0)
    features = jnp.asarray(random.standard_normal((steps, workload.batch_size, workload.widths[0]), np.float32))
    labels = jnp.asarray(random.integers(workload.widths[-1], size=(steps, workload.batch_size)))
    weights = [jnp.asarray(0.05 * random.standard_normal((trials, *shape), np.float32)) for shape in shapes]
    state = (weights, [jnp.zeros_like(w) for w in weights], [jnp.zeros_like(w) for w in weights])
    rates = jnp.linspace(1e-6, 1e-5, trials)
    train_all = jax.jit(jax.vmap(train, (0, 0, None, None)), donate_argnums=0)

    def run() -> int:
        nonlocal state
        state = jax.block_until_ready(train_all(state, rates, features, labels))
        return trials * steps

    return run
