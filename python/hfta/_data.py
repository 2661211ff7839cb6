"""Turns tensors, arrays or a Dataset into the flat list of tensors that the engine batches, and a batch back."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from hfta._dataset import DatasetReader

# From a batch to the model's inputs and the target.
Unpack = Callable[[list[Tensor]], tuple[Sequence[Any], Any]]


# From some rows of the training data, each one's key and their pass's, to their tensors.
Rereader = Callable[[list[int], list[int], int], list[Tensor]]


def unpack_pair(batch: list[Tensor]) -> tuple[Sequence[Any], Any]:
    return batch[:1], batch[1]


def _unpack(layout: pytree.TreeSpec, batch: list[Tensor]) -> tuple[Sequence[Any], Any]:
    *inputs, target = pytree.tree_unflatten(batch, layout)
    return inputs or [target], target


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _as_tensor(value: Any, what: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not _is_array(value) or (array := value.__array__()).dtype.kind not in "biufc":
        raise TypeError(f"{what} must hold only tensors or arrays of numbers, but it has a {type(value).__name__}.")
    real = torch.get_default_dtype()
    return torch.tensor(array.copy(), dtype={"f": real, "c": real.to_complex()}.get(array.dtype.kind))


def _flatten(data: Any, what: str) -> tuple[list[Tensor], pytree.TreeSpec, DatasetReader | None]:
    """The reader is that of a Dataset whose items change from one reading to the next."""
    reader = None
    if isinstance(data, DataLoader):
        raise TypeError(f"{what} is a DataLoader, but the sweep makes its own batches. Pass its .dataset.")
    if isinstance(data, TensorDataset) and type(data).__getitem__ is TensorDataset.__getitem__:
        data = data.tensors
    is_columns = isinstance(data, tuple | Mapping) or (isinstance(data, list) and all(map(_is_array, data)))
    if not is_columns and not _is_array(data):
        if not isinstance(data, IterableDataset) and (isinstance(data, str) or not hasattr(data, "__getitem__")):
            raise TypeError(f"{what} must be tensors or a Dataset. For a file, give the sweep a data.path.")
        reader = DatasetReader(data, what)
        data, is_deterministic = reader.read_all()
        reader = None if is_deterministic else reader
    if isinstance(data, Mapping):
        raise TypeError(f"{what} must be like (inputs, target), but it is a dict. Either of the two may be a dict.")
    leaves, layout = pytree.tree_flatten(tuple(data) if isinstance(data, tuple | list) else (data,))
    tensors = [_as_tensor(leaf, what) for leaf in leaves]
    if len({tensor.shape[:1] for tensor in tensors}) != 1 or any(t.dim() == 0 or t.numel() == 0 for t in tensors):
        shapes = [list(tensor.shape) for tensor in tensors]
        raise ValueError(f"the tensors of {what} must have as many rows, on axis 0, and some, but they are {shapes}.")
    return tensors, layout, reader


def _reread(reader: DatasetReader, rows: list[int], keys: list[int], pass_key: int) -> list[Tensor]:
    columns = reader.read(rows, keys, pass_key)
    return _flatten(tuple(columns) if isinstance(columns, list) else columns, "data")[0]


def read(data: Any, validation: Any, test: Any) -> tuple[list[list[Tensor]], Unpack, Rereader | None]:
    """The tensors of each of the three, of which there are none for None."""
    if data is None:
        if validation is not None or test is not None:
            raise ValueError("a validation or test set needs `data` too. Beside a file, use data.validation_path.")
        return [[], [], []], unpack_pair, None

    def describe(tensors: list[Tensor], layout: pytree.TreeSpec) -> Any:
        return pytree.tree_unflatten([f"{one.dtype} {list(one.shape[1:])}" for one in tensors], layout)

    main, layout, reader = _flatten(data, "data")
    parts = [main]
    for what, part in ("validation", validation), ("test", test):
        tensors, its_layout = _flatten(part, what)[:2] if part is not None else ([], layout)
        if tensors and (found := describe(tensors, its_layout)) != (wanted := describe(main, layout)):
            raise ValueError(f"a row of {what} is {found}, but one of data is {wanted}. Make them alike.")
        # Its dicts may have their keys in another order.
        parts.append(tensors and layout.flatten_up_to(pytree.tree_unflatten(tensors, its_layout)))
    return parts, partial(_unpack, layout), partial(_reread, reader) if reader else None
