from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hfta._model import Model

Listener = Callable[[bytes, bool], None]  # It hears each line and each status.

class Outcome:
    """tuner::Outcome."""

    def leaderboard(self) -> str: ...
    def table(self) -> bytes: ...
    def winner(self) -> int | None: ...
    def has_weights(self, number: int) -> bool: ...
    def epochs_of(self, number: int) -> list[dict[str, float]]: ...
    def was_interrupted(self) -> bool: ...
    def is_out_of_time(self) -> bool: ...
    def stopped_at_failure(self) -> bool: ...
    def trained(self, model: Model, number: int, refits: bool, listener: Listener) -> tuple[torch.nn.Module, Any]:
        """What `model.trained` gives for a trial's kept weights, or for new ones from all the rows."""

def tune(model: Model, sweep: bytes, is_file: bool, options: dict[str, Any], listener: Listener) -> Outcome:
    """Runs a sweep, given as its path or text, without the GIL."""

class ModelSet:
    """tuner::ModelSet, from an exported file."""

    def __init__(self, file: bytes) -> None: ...
    def to_bytes(self) -> bytes: ...
    def classes(self) -> list[str]: ...
    def has_header(self) -> bool: ...
    def predict_file(self, file: bytes, listener: Listener) -> tuple[Tensor, dict[str, float]]:
        """The predictions and their scores."""

    def predict_frame(
        self, csv: bytes, overrides: Sequence[str], listener: Listener
    ) -> tuple[Tensor, dict[str, float]]: ...

def tune_table(
    table: bytes, target: str, overrides: Sequence[str], options: dict[str, Any], listener: Listener
) -> tuple[Outcome, ModelSet | None]:
    """Runs a table's default sweep, without the GIL."""

def first_arguments(model: Model, sweep: bytes, is_file: bool) -> str:
    """Those of some trial of the sweep, as JSON."""

def run_program(words: Sequence[bytes], load: Callable[[bytes, str], Model], program: Sequence[bytes]) -> int:
    """Is hfta-tune, and returns its exit status. It takes over the process's signals. `program` starts another."""

def work(
    words: Sequence[bytes],
    unpack: Callable[[bytes], Model],
    program: Sequence[bytes],
) -> int:
    """Is a worker of `tune`, or a Slurm job of them. `unpack` reads the file that `write_payload` wrote."""

def set_interrupted(interrupted: bool) -> None:
    """Asks `tune` to stop after a checkpoint, or takes that back."""

def is_recording() -> bool:
    """Whether this thread is recording a step."""

def record_gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    given: Sequence[Tensor | None],
    is_differentiable: bool,
    compute: Callable[[], Sequence[Tensor | None]],
) -> list[Tensor | None]:
    """Gives what `compute` does, which calls `torch.autograd.grad` with these."""

def run_on_padded(
    name: str,
    padded: Tensor,
    mask: Tensor,
    starts: Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    is_bidirectional: bool,
) -> list[Tensor]:
    """fused::run_on_padded."""

def refuse_recording(reason: str) -> None:
    """Keeps the step that this thread is recording, if any, from being fused. The reason completes "the model ..."."""

def note_host_read(tensor: Tensor, how: str) -> None:
    """Refuses the recording, unless the tensor is a constant."""

def move_shared(tensors: Sequence[Tensor], device: torch.device) -> None:
    """Moves the shared tensors of a task in place, as the engine does."""

def call_with_gpu_seed(seed: int, function: Callable[[], Any]) -> Any:
    """With the generator of the current GPU seeded meanwhile. The caller holds the lock of the generators."""

class Unfusable(Exception):
    """Its message completes "the model ..."."""

class Forward:
    """fused::FusedForward. A member is a function of the inputs, and the named weights that it uses."""

    def __init__(
        self,
        members: Sequence[tuple[Callable[[list[Tensor]], list[Tensor]], Sequence[tuple[str, Tensor]]]],
        inputs: Sequence[Tensor],
        may_pack: bool,
    ) -> None: ...
    def backend(self) -> str: ...
    def draws(self) -> bool: ...
    def run(self, inputs: Sequence[Tensor], weights: Sequence[Tensor], seeds: Sequence[int]) -> list[Tensor]: ...

def call_with_draws(seed: int, device: torch.device, function: Callable[[], Any]) -> Any:
    """Gives the function the random numbers that a member with this seed gets in `Forward.run`."""
