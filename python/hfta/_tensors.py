"""Turns tensors, arrays, a Dataset or a loader's batch into the engine's flat list of tensors, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.data import IterableDataset, TensorDataset

from hfta._dataset import DatasetReader

_TARGET_KEYS = "labels", "label", "target", "y"


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _as_tensor(value: Any, what: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not is_array(value) or (array := value.__array__()).dtype.kind not in "biufc":
        kind = type(value).__name__
        hint = " `hfta.tune_table` takes one with text or dates." if kind == "DataFrame" else ""
        raise TypeError(f"{what} must hold only tensors or arrays of numbers, but it has a {kind}.{hint}")
    real = torch.get_default_dtype()
    return torch.tensor(array.copy(), dtype={"f": real, "c": real.to_complex()}.get(array.dtype.kind))


def _as_tree(columns: Any) -> Any:
    """With a dict's target last, where the engine looks for one."""
    if isinstance(columns, Mapping):
        return {key: _as_tree(columns[key]) for key in sorted(columns, key=lambda key: key in _TARGET_KEYS)}
    return columns


class Layout:
    """How a batch is nested. The first that it sees decides."""

    def __init__(self) -> None:
        self._spec: Any = None
        self._is_lone = False  # Not in a tuple or a dict.
        self._first = ""

    @property
    def is_dict(self) -> bool:
        return self._spec is not None and self._spec.type is dict

    def check_target(self) -> None:
        """Raises unless `unpack` can tell which entry of a dict is the target."""
        keys = list(self._spec.context) if self.is_dict else []
        if len(keys) > 1 and sum(key in _TARGET_KEYS for key in keys) != 1:
            raise ValueError(
                f'a batch has {keys}, of which just one must be called "labels", "label", "target" or "y" for `loss` '
                "and `metrics` to get it. Rename the target, or pass `step(model, batch)`."
            )

    def flatten(self, columns: Any, what: str) -> list[Tensor]:
        is_lone = not isinstance(columns, tuple | list | Mapping)
        if isinstance(columns, Mapping):
            tree = _as_tree(columns)
        else:  # Such as Hugging Face's BatchEncoding, which is no dict.
            parts = [
                dict(one) if isinstance(one, Mapping) and pytree.tree_is_leaf(one) else one
                for one in ([columns] if is_lone else columns)
            ]
            tree = type(columns)(*parts) if hasattr(columns, "_fields") else tuple(parts)
        leaves, spec = pytree.tree_flatten(tree)
        if self._spec is None:
            self._spec, self._is_lone, self._first = spec, is_lone, what
        elif spec != self._spec:  # Its dicts may have their keys in another order.
            try:
                leaves = self._spec.flatten_up_to(tree)
            except ValueError:
                found, wanted = (pytree.tree_unflatten(["..."] * one.num_leaves, one) for one in (spec, self._spec))
                raise ValueError(
                    f"a row of {what} is {found}, but one of {self._first} is {wanted}. Make them alike."
                ) from None
        tensors = [_as_tensor(leaf, what) for leaf in leaves]
        if len({tensor.shape[:1] for tensor in tensors}) != 1 or any(t.dim() == 0 or t.numel() == 0 for t in tensors):
            shapes = [list(tensor.shape) for tensor in tensors]
            raise ValueError(
                f"the tensors of {what} must have as many rows, on axis 0, and some, but they are {shapes}."
            )
        return tensors

    def describe(self, tensors: list[Tensor]) -> Any:
        return pytree.tree_unflatten([f"{one.dtype} {list(one.shape[1:])}" for one in tensors], self._spec)

    def batch(self, tensors: list[Tensor]) -> Any:
        """As the user's code gave it."""
        if self._spec is None:  # The rows of a file.
            return tuple(tensors)
        return tensors[0] if self._is_lone else pytree.tree_unflatten(tensors, self._spec)

    def unpack(self, tensors: list[Tensor]) -> tuple[Sequence[Any], Any]:
        """The model's inputs and the target. A dict is one input, with its target in it."""
        if self._spec is None:  # The rows of a file.
            return tensors[:1], tensors[1]
        tree = pytree.tree_unflatten(tensors, self._spec)
        if self.is_dict:
            return [tree], [*tree.values()][-1]
        *inputs, target = tree
        return inputs or [target], target


def read_columns(data: Any, what: str) -> tuple[Any, DatasetReader | None]:
    """All the rows, nested as a batch is. The reader is that of a Dataset whose items change at each reading."""
    if isinstance(data, TensorDataset) and type(data).__getitem__ is TensorDataset.__getitem__:
        return data.tensors, None
    if isinstance(data, tuple | Mapping) or is_array(data) or (isinstance(data, list) and all(map(is_array, data))):
        return data, None
    if not isinstance(data, IterableDataset) and (isinstance(data, str) or not hasattr(data, "__getitem__")):
        raise TypeError(f"{what} must be tensors, a Dataset or a DataLoader. For a file, give the sweep a data.path.")
    reader = DatasetReader(data, what)
    columns, is_deterministic = reader.read_all()
    return columns, None if is_deterministic else reader
