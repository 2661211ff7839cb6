"""Finds what a step does in Python that its recording in ATen's dispatcher would miss."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hfta import _core

_MEMORY_READERS = {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr", "storage", "untyped_storage"}


class _HostReads(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in _MEMORY_READERS and args and isinstance(args[0], Tensor):
            _core.note_host_read(args[0], "numpy" if name == "__array__" else name)
        return func(*args, **(kwargs or {}))


def _generator_states() -> dict[str, Any]:
    states: dict[str, Any] = {"Python's": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        kind, key, *position = numpy.random.get_state()
        states["NumPy's"] = key.tobytes(), position
    return states


def _plain_state(module: nn.Module) -> dict[str, Any]:
    """Its numbers, flags and generators, by their full names."""
    state: dict[str, Any] = {}
    for prefix, part in module.named_modules():
        for name, value in vars(part).items():
            if isinstance(value, random.Random):
                value = hash(value.getstate()[1])
            elif type(value).__name__ == "Generator" and hasattr(value, "bit_generator"):
                value = hash(repr(value.bit_generator.state))
            if isinstance(value, int | float):
                state[f"{prefix}.{name}".lstrip(".")] = repr(value)
    return state


@contextmanager
def watching(module: nn.Module) -> Iterator[None]:
    """Refuses the recording if the code reads a tensor's memory, draws outside PyTorch or keeps a count."""
    generators, state = _generator_states(), _plain_state(module)
    with _HostReads():
        yield
    for owner, after in _generator_states().items():
        if generators.get(owner, after) != after:
            _core.refuse_recording(f"draws from {owner} random generator")
    for name, after in _plain_state(module).items():
        if state.get(name, after) != after:
            _core.refuse_recording(f'changes its attribute "{name}", which is not a tensor and is in no checkpoint')


@contextmanager
def no_fast_path() -> Iterator[None]:
    """In evaluation, PyTorch's Transformer layers would make one opaque call, which could not be fused."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


@contextmanager
def seeded_generators(seed: int) -> Iterator[None]:
    """Seeds Python's and NumPy's generators, and puts them back afterwards."""
    numpy = sys.modules.get("numpy")
    before = random.getstate(), numpy and numpy.random.get_state()
    random.seed(seed)
    if numpy:
        numpy.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(before[0])
        if numpy:
            numpy.random.set_state(before[1])
