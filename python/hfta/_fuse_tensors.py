"""The parameters and gradients of `hfta.fuse`, which keep code that was written for one module from mixing several.

They are stacked on axis 0, and most operations act on them as on any tensor. One that would take all modules as one,
such as a norm, acts on each module's slice instead. What cannot be answered for all modules at once raises.
"""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.hooks import RemovableHandle

as_plain_tensors = torch._C.DisableTorchFunctionSubclass  # A context in which these classes change no operation.

_NOT_ELEMENTWISE = {"torch.optim._adafactor": "Adafactor", "torch.optim._muon": "Muon", "torch.optim.lbfgs": "LBFGS"}
_REDUCTIONS = set(
    "all amax amin any count_nonzero dist linalg_norm linalg_vector_norm logsumexp max mean median min nanmean "
    "nanmedian nansum norm prod quantile std std_mean sum var var_mean".split()
)
_PLAIN_OF_WEIGHTS = {"all", "any"}  # For checks.
_RESHAPES = {"flatten", "ravel", "reshape", "view"}
_INDEXING = {"__getitem__", "__iter__", "select", "unbind"}
_NUMBERS = {"__bool__", "__float__", "__int__", "item"}
_INSPECTIONS = set("__array__ __get__ __len__ __repr__ allclose dim equal numel numpy size tolist".split())
_ADDITIONS = {"__add__", "__iadd__", "__radd__", "add", "add_"}

_AMBIGUOUS_RANK = (
    "a parameter of hfta.fuse is stacked on a new axis 0, so dim(), ndim and len(shape) are one more than in each "
    "module, and a choice made by them would be wrong. Ask a module's slice, as in p[0].dim() >= 2, or go by names."
)


def _caller() -> str:
    """The Python module that called the caller. Raises if it is an optimizer that would mix the modules."""
    name: str = sys._getframe(2).f_globals.get("__name__", "")
    if name in _NOT_ELEMENTWISE:
        raise TypeError(
            f"{_NOT_ELEMENTWISE[name]} is not elementwise, so it would take the stacked parameters of hfta.fuse as one "
            "model. Use an optimizer of hfta.optim, or train the modules without fusing them."
        )
    return name


def _knows_the_axis(caller: str) -> bool:
    return caller.partition(".")[0] in ("hfta", "torch")


def _comparison(compare: Callable[[int, Any], bool]) -> Callable[[Any, Any], bool]:
    def method(rank: int, other: Any) -> bool:
        answer = compare(int(rank), int(other) if isinstance(other, _Rank) else other)
        if not isinstance(other, _Rank) and answer != compare(rank - 1, other):
            raise ValueError(_AMBIGUOUS_RANK)
        return answer

    return method


class _Rank(int):
    """A stack's number of axes. `rank >= 2` may be meant of the stack or of a module, so it raises if they differ."""

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __hash__ = int.__hash__


class _Shape(tuple[int, ...]):
    """A stack's shape. It stands in for torch.Size, which cannot be subclassed, and `len` cannot return a _Rank."""

    def __len__(self) -> int:
        frame = sys._getframe(1)
        # Iteration and NumPy ask for the length too. Unpacking takes a TypeError to mean that it is unknown.
        if "len" in frame.f_code.co_names and not _knows_the_axis(frame.f_globals.get("__name__", "")):
            raise TypeError(_AMBIGUOUS_RANK)
        return super().__len__()

    def __getitem__(self, index: Any) -> Any:
        return self._size()[index]

    def __repr__(self) -> str:
        return repr(self._size())

    def __reduce__(self) -> Any:
        return self._size().__reduce__()

    def numel(self) -> int:
        return self._size().numel()

    def _size(self) -> torch.Size:
        return torch.Size(list(iter(self)))


class _Tracked(Tensor):
    """Axis 0 counts the modules. It is saved as a plain tensor."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with as_plain_tensors():
            return _dispatch(func, args, kwargs or {})

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return _tagged(plain(self).detach().clone().requires_grad_(self.requires_grad), type(self))

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(plain(self).detach())


class _PerModule(_Tracked):
    """What each module would have computed alone, such as a norm. Operations on it do not see axis 0."""

    def __format__(self, spec: str) -> str:
        return f"[{', '.join(format(one, spec) for one in plain(self))}]"


class _Stacked(_Tracked):
    """A parameter, or what has been computed from one element by element."""

    def _rank(self, caller: str) -> int:
        if caller == "torch.nn.init":
            raise ValueError(
                "this initializer would count the axis on which hfta.fuse has stacked the modules as one of a layer's "
                "dims. Initialize the modules before fusing them, or through fused.apply."
            )
        rank = Tensor.dim(self)
        return rank if _knows_the_axis(caller) else _Rank(rank)

    def dim(self) -> int:
        return self._rank(_caller())

    ndimension = dim

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return self._rank(_caller())

    def size(self, dim: Any = None) -> Any:
        if dim is not None:
            return Tensor.size(self, dim)
        return Tensor.size(self) if _knows_the_axis(_caller()) else _Shape(Tensor.size(self))

    @property
    def shape(self) -> Any:  # type: ignore[override]
        return Tensor.size(self) if _knows_the_axis(_caller()) else _Shape(Tensor.size(self))


class _Separate(_Stacked):
    """A gradient, or a hook's argument. Unlike weights, which may be averaged, its slices are never to be mixed."""


class StackedParameter(_Stacked, nn.Parameter):
    """A state dict has it as a plain tensor."""

    _unreached: frozenset[int] = frozenset()  # The modules that no backward pass reached since the gradient was None.

    def modules_without_gradient(self) -> list[int]:
        """Alone, their gradient would be None, and an optimizer would pass over the parameter. Here it is zero."""
        gradient = self.grad if self._unreached else None
        return [] if gradient is None else [index for index in sorted(self._unreached) if not gradient[index].any()]

    @property
    def grad(self) -> Tensor | None:
        caller = _caller()
        is_step = self._unreached and caller.startswith("torch.optim.") and caller != "torch.optim.optimizer"
        if is_step and self.modules_without_gradient():
            raise ValueError(
                "only some of the modules that hfta.fuse has stacked used this parameter, and torch.optim would step "
                "it in all of them. Use an optimizer of hfta.optim."
            )
        with as_plain_tensors():
            gradient: Tensor | None = _GRAD.__get__(self)
        return gradient if gradient is None else _tagged(gradient, _Separate)

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is None:
            self._unreached = frozenset()
        with as_plain_tensors():
            _GRAD.__set__(self, gradient if gradient is None else plain(gradient))

    def detach(self) -> Tensor:
        with as_plain_tensors():
            detached = Tensor.detach(self)
        return detached if _knows_the_axis(_caller()) else _tagged(detached, _Stacked)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """The hook is called with each module's gradient in turn."""
        return self.register_hooks([[hook]] * len(self))

    def register_hooks(self, hooks: Sequence[Sequence[Callable[[Tensor], Tensor | None]]]) -> RemovableHandle:
        """`hooks[i]` are called in order on the gradient of module i."""

        def run(stacked: Tensor) -> Tensor:
            gradients = []
            for gradient, own in zip(plain(stacked).clone(), hooks, strict=True):
                for hook in own:
                    gradient = gradient if (changed := hook(gradient)) is None else changed
                gradients.append(gradient)
            if any(gradient.shape != stacked.shape[1:] for gradient in gradients):
                raise ValueError("a hook on a stacked parameter gets one module's gradient, and must keep its shape.")
            return torch.stack(gradients)

        with as_plain_tensors():
            handle: RemovableHandle = Tensor.register_hook(self, torch.utils.hooks.unserializable_hook(run))
        return handle

    def __reduce_ex__(self, protocol: Any) -> Any:
        return nn.Parameter(self.detach(), self.requires_grad).__reduce_ex__(protocol)


_GRAD: Any = vars(torch._C.TensorBase)["grad"]


def plain(tensor: Tensor) -> Tensor:
    """A view of it that behaves as any tensor does."""
    with as_plain_tensors():
        return tensor.as_subclass(Tensor)


class _Slices(torch.autograd.Function):
    """Copies of a parameter's slices, which notes those that get no gradient."""

    @staticmethod
    def forward(context: Any, stack: StackedParameter) -> tuple[Tensor, ...]:
        context.stack = stack
        context.set_materialize_grads(False)
        return tuple(one.clone() for one in stack.detach())

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> Tensor | None:
        stack, unreached = context.stack, frozenset(at for at, one in enumerate(gradients) if one is None)
        if len(unreached) == len(gradients):
            return None
        stack._unreached = unreached if stack.grad is None else unreached & stack._unreached
        return torch.stack([torch.zeros_like(stack.detach()[0]) if one is None else one for one in gradients])


def slices_of(stack: Tensor) -> Sequence[Tensor]:
    """A copy for each module, which that module may change."""
    if isinstance(stack, StackedParameter) and stack.requires_grad:
        with as_plain_tensors():
            return _Slices.apply(stack)
    return [one.clone() for one in stack.detach()]


def as_stacked(parameter: Tensor) -> None:
    """Makes the parameter a StackedParameter, in place."""
    _tagged(parameter, StackedParameter)


def with_separate_slices(hook: Callable[..., Any]) -> Callable[..., Any]:
    """For a module hook whose last argument is stacked: a norm of it, for example, is then each module's own."""

    def run(*args: Any) -> Any:
        stacked = pytree.tree_map_only(Tensor, lambda tensor: _tagged(plain(tensor), _Separate), args[-1])
        return pytree.tree_map_only(_Tracked, plain, hook(*args[:-1], stacked))

    return run


def _tagged(tensor: Tensor, kind: type[Tensor]) -> Tensor:
    if type(tensor) is not kind:
        tensor.__class__ = kind
    return tensor


def _operands(args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    groups = (one if isinstance(one, list | tuple) else [one] for one in (*args, *kwargs.values()))
    return [one for group in groups for one in group if isinstance(one, Tensor)]


def _dispatch(func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name, operands = getattr(func, "__name__", ""), _operands(args, kwargs)
    tracked = [one for one in operands if isinstance(one, _Tracked)]
    if not tracked:
        return func(*args, **kwargs)
    if name == "_foreach_norm":
        return [_per_module(torch.linalg.vector_norm, [one, *args[1:]], kwargs) for one in args[0]]
    if any(isinstance(one, _PerModule) for one in tracked):
        return _dispatch_per_module(name, func, args, kwargs)
    if name == "_amp_foreach_non_finite_check_and_unscale_":
        _check_overflow(tracked)

    result = func(*args, **kwargs)
    if func is torch.autograd.grad and isinstance(args[1], tuple):
        pairs = zip(result, args[1], strict=True)
        return tuple(
            _tagged(plain(one), _Separate) if one is not None and isinstance(of, _Stacked) else one for one, of in pairs
        )
    first = result[0] if name in _REDUCTIONS and isinstance(result, tuple) else result
    if not isinstance(first, Tensor) or name in _INDEXING or any(first is one for one in operands):
        return result
    shape, is_separate = Tensor.size(tracked[0]), any(isinstance(one, _Separate) for one in tracked)
    if name in _PLAIN_OF_WEIGHTS and not is_separate:
        return result
    if name in _REDUCTIONS:
        axes = _reduced_axes(name, args, kwargs)
        if not axes and first.numel() == 1:
            return _per_module(func, args, kwargs)
        if is_separate and any(axis % len(shape) == 0 for axis in axes):
            raise ValueError(
                f"{name} over axis 0 would mix the modules that hfta.fuse has stacked on it. Each module's axes are "
                "one further on, so count them from the end."
            )
    elif name in _RESHAPES and first.dim() == 1 < len(shape):
        return _tagged(result.view(shape[0], -1), _PerModule)
    # A plain operand of the whole stack's shape shows that the caller knows of axis 0.
    if any(not isinstance(one, _Tracked) and one.shape == shape for one in operands) or first is not result:
        return result
    if result.shape[:1] == shape[:1] and result.dim() == len(shape):
        return _tagged(result, _Separate if is_separate else _Stacked)
    return result


def _reduced_axes(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[int]:
    """Empty if it names none."""
    position = 2 if name.endswith(("norm", "quantile", "dist")) else 1
    axes = kwargs.get("dim", kwargs.get("axis", args[position] if len(args) > position else None))
    return axes if isinstance(axes, list | tuple) else [axes] if type(axes) is int else []


def _dispatch_per_module(name: str, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name in _NUMBERS:
        answers = [func(one) for one in args[0].unbind()]
        if len(set(map(repr, answers))) > 1:
            raise ValueError(
                f"this is computed from the stacked weights or gradients of hfta.fuse, so it has a value for each "
                f"module, and they differ: {answers}. Read them with tolist(). To clip, use clip_grad_norm_, or "
                "clip_norm in hfta.optim. In place of an `if`, use torch.where or clamp."
            )
        return answers[0]
    if name == "__get__" and isinstance(result := func(*args), Tensor):
        return _tagged(result, _PerModule)
    if name in _INSPECTIONS or (name in _INDEXING and args[0].dim() == 1):
        return func(*args, **kwargs)
    if name.startswith("_foreach_"):
        method = getattr(Tensor, name.removeprefix("_foreach_"))
        rows = zip(*(one if isinstance(one, list | tuple) else [one] * len(args[0]) for one in args), strict=True)
        return [_dispatch(method, row, kwargs) for row in rows]
    # A penalty on the weights joins the sum of the modules' losses.
    losses = [one for one in _operands(args, kwargs) if type(one) is Tensor and one.requires_grad and not one.dim()]
    if name == "backward" or (losses and name in _ADDITIONS):
        return func(*(one.sum(0) if isinstance(one, _PerModule) else one for one in args), **kwargs)
    return _per_module(func, args, kwargs)


def _per_module(func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls the function on each module's slices. A plain operand with a slice for each module counts as stacked."""
    leaves, spec = pytree.tree_flatten((tuple(args), kwargs))
    count = next(Tensor.size(one)[:1] for one in leaves if isinstance(one, _Tracked))
    stacks = {at: one for at, one in enumerate(leaves) if isinstance(one, Tensor) and Tensor.size(one)[:1] == count}

    def call(*slices: Tensor) -> Any:
        own = dict(zip(stacks, slices, strict=True))
        own_args, own_kwargs = pytree.tree_unflatten([own.get(at, one) for at, one in enumerate(leaves)], spec)
        return func(*own_args, **own_kwargs)

    result = torch.vmap(call, randomness="different")(*map(plain, stacks.values()))
    name = getattr(func, "__name__", "")
    if name.endswith("_") and not name.endswith("__"):
        return args[0]
    if not all(isinstance(one, _Tracked) for one in stacks.values()):
        return result

    def tagged(tensor: Tensor) -> Tensor:
        like = [one for one in stacks.values() if isinstance(one, _Stacked) and Tensor.size(one) == tensor.shape]
        return _tagged(plain(tensor), _Separate if like and name not in _REDUCTIONS else _PerModule)

    return pytree.tree_map_only(Tensor, tagged, result)


def _check_overflow(gradients: Sequence[Tensor]) -> None:
    """GradScaler has one scale, and skips a step for all modules or for none."""
    finite = torch.stack([one.reshape(len(one), -1).isfinite().all(1) for one in gradients]).all(0).tolist()
    if len(set(finite)) > 1:
        raise ValueError(
            f"the gradients of module {finite.index(False)} are not finite, and GradScaler would skip the step of all "
            "the modules that hfta.fuse has stacked. Use autocast with torch.bfloat16, which needs no GradScaler."
        )
