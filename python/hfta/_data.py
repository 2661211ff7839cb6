"""Turns tensors, arrays or a Dataset into the flat list of tensors that the engine batches, and a batch back."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, default_collate

# From a batch to the model's inputs and the target.
Unpack = Callable[[list[Tensor]], tuple[Sequence[Any], Any]]


def unpack_pair(batch: list[Tensor]) -> tuple[Sequence[Any], Any]:
    return batch[:1], batch[1]


def _unpack(layout: pytree.TreeSpec, batch: list[Tensor]) -> tuple[Sequence[Any], Any]:
    *inputs, target = pytree.tree_unflatten(batch, layout)
    return inputs or [target], target


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _collate(dataset: Any, what: str) -> Any:
    items = list(dataset) if isinstance(dataset, IterableDataset) else [dataset[i] for i in range(len(dataset))]
    if not items:
        raise ValueError(f"{what} has no rows.")
    try:
        columns = default_collate(items)
    except RuntimeError as error:
        raise ValueError(f"the items of {what} must have one shape, so pad or resize them: {error}") from None
    if not isinstance(dataset, IterableDataset):
        pairs = zip(*(pytree.tree_leaves(default_collate([item])) for item in (items[0], dataset[0])), strict=True)
        if any(isinstance(a, Tensor) and not torch.allclose(a, b, 0, 0, equal_nan=True) for a, b in pairs):
            warnings.warn(
                f"{what} has random transforms, but each item is read only once. "
                "To draw them anew at every step, apply them in the model while it trains.",
                stacklevel=5,
            )
    return columns


def _as_tensor(value: Any, what: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not _is_array(value) or (array := value.__array__()).dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold only tensors or arrays of numbers, but it has a {type(value).__name__}.")
    return torch.tensor(array.copy(), dtype=torch.get_default_dtype() if array.dtype.kind == "f" else None)


def _flatten(data: Any, what: str) -> tuple[list[Tensor], pytree.TreeSpec]:
    if isinstance(data, DataLoader):
        raise TypeError(f"{what} is a DataLoader, but the sweep makes its own batches. Pass its .dataset.")
    if isinstance(data, TensorDataset):
        data = data.tensors
    is_columns = isinstance(data, tuple | Mapping) or (isinstance(data, list) and all(map(_is_array, data)))
    if not is_columns and not _is_array(data):
        if not isinstance(data, IterableDataset) and (isinstance(data, str) or not hasattr(data, "__getitem__")):
            raise TypeError(f"{what} must be tensors or a Dataset. For a file, give the sweep a data.path.")
        data = _collate(data, what)
    if isinstance(data, Mapping):
        raise TypeError(f"{what} must be like (inputs, target), but it is a dict. Either of the two may be a dict.")
    leaves, layout = pytree.tree_flatten(tuple(data) if isinstance(data, tuple | list) else (data,))
    tensors = [_as_tensor(leaf, what) for leaf in leaves]
    if len({tensor.shape[:1] for tensor in tensors}) != 1 or any(t.dim() == 0 or t.numel() == 0 for t in tensors):
        shapes = [list(tensor.shape) for tensor in tensors]
        raise ValueError(f"the tensors of {what} must have as many rows, on axis 0, and some, but they are {shapes}.")
    return tensors, layout


def read(data: Any, validation: Any, test: Any) -> tuple[list[list[Tensor]], Unpack]:
    """The tensors of each of the three, of which there are none for None."""
    if data is None:
        if validation is not None or test is not None:
            raise ValueError("a validation or test set needs `data` too. Beside a file, use data.validation_path.")
        return [[], [], []], unpack_pair

    def describe(tensors: list[Tensor], layout: pytree.TreeSpec) -> Any:
        return pytree.tree_unflatten([f"{one.dtype} {list(one.shape[1:])}" for one in tensors], layout)

    main, layout = _flatten(data, "data")
    parts = [main]
    for what, part in ("validation", validation), ("test", test):
        tensors, its_layout = _flatten(part, what) if part is not None else ([], layout)
        if tensors and (found := describe(tensors, its_layout)) != (wanted := describe(main, layout)):
            raise ValueError(f"a row of {what} is {found}, but one of data is {wanted}. Make them alike.")
        # Its dicts may have their keys in another order.
        parts.append(tensors and layout.flatten_up_to(pytree.tree_unflatten(tensors, its_layout)))
    return parts, partial(_unpack, layout)
