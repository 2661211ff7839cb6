"""Finds what a step does in Python that its recording in ATen's dispatcher would miss."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hfta import _core
from hfta._reach import Reach
from hfta._state import Watch, differences

_MEMORY_READERS = {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr", "storage", "untyped_storage"}


def _pass_higher_order_operators() -> None:
    """These are dispatched in Python, as an autograd function under `vmap` is, and refuse the key of our hook."""
    key = torch._C._parse_dispatch_key("TESTING_ONLY_GenericMode")
    assert key is not None
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)  # For those that are yet to be made.
    for operator in torch._ops._higher_order_ops.values():
        operator.fallthrough(key)


_pass_higher_order_operators()


class HostReads(TorchFunctionMode):
    """Refuses the recording if the code reads a tensor's memory. `used` has the `id` of every argument of a call."""

    def __init__(self) -> None:
        super().__init__()
        self.used: set[int] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in _MEMORY_READERS and args and isinstance(args[0], Tensor):
            _core.note_host_read(args[0], "numpy" if name == "__array__" else name)
        if (
            name == "__set__"
            and getattr(func, "__self__", None) is Tensor.data
            and not isinstance(args[0], nn.Parameter)
        ):
            _core.refuse_recording("assigns to a tensor's `data`, which autograd does not see")
        for argument in (*args, *kwargs.values()) if kwargs else args:
            self.used.update(map(id, argument)) if isinstance(argument, list | tuple) else self.used.add(id(argument))
        return func(*args, **(kwargs or {}))


def generator_states() -> dict[str, Any]:
    """Of the global generators outside PyTorch, by their owners."""
    _, key, *position = numpy.random.get_state()
    return {"Python's": random.getstate(), "NumPy's": (key.tobytes(), position)}


def generators_drawn_from(before: dict[str, Any]) -> list[str]:
    return [owner for owner, state in generator_states().items() if before.get(owner, state) != state]


@contextmanager
def watching(module: nn.Module) -> Iterator[None]:
    """Refuses the recording if the code reads a tensor's memory, draws outside PyTorch or keeps a count."""
    reach = Reach(Reach(), ignored=[*module.parameters(), *module.buffers()])
    reach.add(module, "")
    generators, watch = generator_states(), Watch(reach.holders.values())
    with HostReads():
        yield
    for owner in generators_drawn_from(generators):
        _core.refuse_recording(f"draws from {owner} random generator")
    for holder in watch.changed():
        for path, _, _ in differences(holder, watch.before[holder]):
            _core.refuse_recording(f'changes its attribute "{path}"')


@contextmanager
def no_fast_path() -> Iterator[None]:
    """In evaluation, PyTorch's Transformer layers would make one opaque call, which could not be fused."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


_stances: list[Any] = []  # The one that `no_compiling` has set.


def no_compiling() -> None:
    """From now until `plain_pytorch` ends, compiled modules run as they are written, so that their calls are seen."""
    if not _stances and "torch._dynamo" in sys.modules:  # Importing it takes a second.
        _stances.append(torch.compiler.set_stance("force_eager"))


@contextmanager
def _full_precision_on_tpus() -> Iterator[None]:
    """By default torch-tpu multiplies float32 as bfloat16. It replaces these two functions with its own."""
    if not hasattr(torch, "tpu"):
        yield
        return
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@contextmanager
def plain_pytorch() -> Iterator[None]:
    """For a whole sweep."""
    try:
        with no_fast_path(), _full_precision_on_tpus():
            yield
    finally:
        if _stances:
            _stances.pop().__exit__(None, None, None)


def seed_generators(seed: int) -> None:
    """Python's and NumPy's."""
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


@contextmanager
def seeded_generators(seed: int) -> Iterator[None]:
    """Seeds those two, and puts them back afterwards."""
    before = random.getstate(), numpy.random.get_state()
    seed_generators(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        numpy.random.set_state(before[1])
