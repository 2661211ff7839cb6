"""Each trial's loss and metrics over a whole set of rows, from what its array gave for each batch."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from hfta import _core
from hfta._data import Unpack
from hfta._objectives import Measure, as_loss, as_metric
from hfta._outputs import Joining, Packer, Size, join, size_of

MOST_BYTES = 256 << 20  # Of the outputs that are held at once, unless one trial's are more.

# Evaluates an array on every batch in turn, and calls its argument with the batch, the results that are one number as
# [results, trials], and the packed outputs as [trials, numbers].
Sweeper = Callable[[Callable[[list[Tensor], Tensor, Tensor | None], None]], None]
Count = Callable[[Any], Tensor]  # Of a batch's target: what its mean counts for in the mean of all.


class Plan(NamedTuple):
    """A task's results for a batch are the loss, the task's metrics and, with packed outputs, their layout."""

    loss_count: Count | None  # None if the loss is not known to be a mean.
    task_counts: list[Count]
    metrics: Sequence[Measure]


def _mean(means: Tensor, counts: Tensor) -> Tensor:
    """Of [batches, trials]. A share of the rows, such as an accuracy, gives back its exact count, so that ties hold."""
    counts = counts[:, None]
    whole = (means * counts).round()
    totals = torch.where(whole / counts == means, whole, means * counts)
    return torch.where(counts > 0, totals, 0).sum(0) / counts.sum()


def _on_host(nested: Any) -> Any:
    return pytree.tree_map_only(Tensor, lambda one: one.to("cpu", copy=True), nested)


class _Counter:
    """Learns what each batch counts for in a loss, where the outputs are too large to give it all at once.

    Joining a batch to another scales the gradients of its rows by their share in the two.
    """

    def __init__(self, joinings: Sequence[Joining]) -> None:
        self.counts: list[float] = []
        self.sums = False  # Rather than takes a mean.
        self.holds = True
        self._joinings = joinings
        self._first: tuple[Any, Any, Size] | None = None

    def add(self, loss: Measure, output: Any, target: Any, rows: Size) -> None:
        own = float(loss(output, target))
        if not self.holds or not math.isfinite(own) or self._first is None:
            self._first = self._first or ((output, target, rows) if math.isfinite(own) else None)
            self.counts.append(float(math.isfinite(own)))
            return
        first, first_target, first_rows = self._first
        with torch.enable_grad():
            first = pytree.tree_map_only(Tensor, lambda x: x.detach().requires_grad_(x.is_floating_point()), first)
            leaves = [one for one in pytree.tree_leaves(first) if isinstance(one, Tensor) and one.requires_grad]
            both = join([first, output], [first_rows, rows], self._joinings)
            values = loss(first, first_target), loss(both, join([first_target, target], [first_rows, rows]))
            alone, joined = (
                torch.cat(
                    [one.flatten() for one in torch.autograd.grad(value, leaves, materialize_grads=True)]
                ).double()
                for value in values
            )
        share, (before, after) = float(alone @ joined / (alone @ alone)), (value.item() for value in values)
        is_sum = own != 0 and math.isclose(share, 1, rel_tol=1e-6) and math.isclose(after, before + own, rel_tol=1e-5)
        is_mean = share > 0 and math.isclose(after, share * before + (1 - share) * own, rel_tol=1e-5)
        self.sums |= is_sum
        self.holds = (is_sum or is_mean) and bool((joined - share * alone).norm() <= 1e-4 * joined.norm())
        self.counts.append(1.0 if is_sum or not self.holds else max(1 / share - 1, 0))

    def total(self, values: Tensor) -> Tensor:
        counts = torch.tensor(self.counts, dtype=torch.double)
        return torch.where(counts[:, None] > 0, values, 0).sum(0) if self.sums else _mean(values, counts)


class Scorer:
    def __init__(self, unpack: Unpack) -> None:
        self.packer = Packer()
        self.joinings: list[Joining] = []
        self.unpack = unpack
        self._turn = threading.Lock()  # A metric may be an object that keeps state.

    def score(self, plan: Plan, sweep: Sweeper, batches: int, loss_of: Callable[[int], Measure]) -> list[list[float]]:
        """For each trial: the loss, the user's metrics, and the task's."""
        by_batch: list[Tensor] = []
        counts: list[Tensor] = []
        counter = _Counter(self.joinings)
        needs_loss = plan.loss_count is None and batches > 1
        gatherer = _Gatherer(self, batches, 0)
        is_large = False

        def visit(batch: list[Tensor], results: Tensor, packed: Tensor | None) -> None:
            nonlocal is_large
            target = self.unpack(batch)[1]
            by_batch.append(results)
            each = [plan.loss_count or (lambda _: results.new_ones(())), *plan.task_counts]
            counts.append(torch.stack([count(target).to(results) for count in each]))
            if packed is None or not (plan.metrics or needs_loss):
                return
            is_large |= packed[0].nbytes * batches > MOST_BYTES  # The first batch is the largest.
            if needs_loss and is_large:
                slot = int(results[0].isfinite().int().argmax())
                output = self.packer.unpack(float(results[-1, slot]), _on_host(packed[slot]))
                self._call(counter.add, loss_of(slot), output, _on_host(target), size_of(batch, target))
            if plan.metrics or not is_large:
                gatherer(batch, results, packed)

        sweep(visit)
        results, weights = torch.stack(by_batch).cpu(), torch.stack(counts).cpu()
        means = [_mean(results[:, i], weights[:, i]) for i in range(weights.size(1))]
        if counter.counts and counter.holds:
            means[0], needs_loss = counter.total(results[:, 0]), False
        scores = [[loss, *[math.nan] * len(plan.metrics), *rest] for loss, *rest in torch.stack(means, 1).tolist()]

        slot = 0
        while (plan.metrics or needs_loss) and slot < len(scores):
            if not gatherer.has(slot):
                sweep(gatherer := _Gatherer(self, batches, slot))
            if needs_loss:
                scores[slot][0] = float(as_loss(self._call(loss_of(slot), *gatherer.whole(slot))))
            # A trial that has diverged has no metrics, and scikit-learn's would raise.
            for place, metric in enumerate(plan.metrics if math.isfinite(scores[slot][0]) else (), 1):
                scores[slot][place] = float(as_metric(self._call(metric, *gatherer.whole(slot))))
            slot += 1
        return scores

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._turn:
            return _core.call_with_draws(0, torch.device("cpu"), lambda: function(*arguments))


class _Gatherer:
    """Keeps on the host the outputs of as many trials as fit, from `first` on."""

    def __init__(self, scorer: Scorer, batches: int, first: int) -> None:
        self._scorer, self._batches = scorer, batches
        self._slots = range(first, first)
        self._parts: list[tuple[list[float], Tensor, Any, Size]] = []

    def __call__(self, batch: list[Tensor], results: Tensor, packed: Tensor | None) -> None:
        assert packed is not None
        if not self._parts:
            fitting = max(1, MOST_BYTES // max(1, packed[0].nbytes * self._batches))
            self._slots = range(self._slots.start, min(len(packed), self._slots.start + fitting))
        chosen = slice(self._slots.start, self._slots.stop)
        target = _on_host(self._scorer.unpack(batch)[1])
        self._parts.append((results[-1, chosen].tolist(), _on_host(packed[chosen]), target, size_of(batch, target)))

    def has(self, slot: int) -> bool:
        return slot in self._slots

    def whole(self, slot: int) -> tuple[Any, Any]:
        """New tensors each time, since a metric may write to them."""
        place = slot - self._slots.start
        layouts, packed, targets, rows = zip(*self._parts, strict=True)
        outputs = [
            self._scorer.packer.unpack(one[place], flat[place]) for one, flat in zip(layouts, packed, strict=True)
        ]
        both = join(outputs, rows, self._scorer.joinings), join(targets, rows)
        return both if len(rows) > 1 else _on_host(both)
