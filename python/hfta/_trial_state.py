"""One trial's state outside its weights, from pass to pass."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from torch import Tensor
from torch.utils import _pytree as pytree

from hfta import _state
from hfta._holders import ATOMS, Entries, Holder, Items
from hfta._outside import Outside, Share
from hfta._reach import Reach
from hfta._state import Watch, differences
from hfta._watch import generator_states, generators_drawn_from, seeded_generators


def _is_kept_result(before: Any, now: Any, used: set[int], has_changed_before: bool) -> bool:
    """Whether a step only left tensors to look at, or for a cache, and computed nothing from the old ones."""
    (old, old_spec), (new, new_spec) = pytree.tree_flatten(before), pytree.tree_flatten(now)
    if has_changed_before and old_spec != new_spec:
        return False
    has_plain_values = any(isinstance(leaf, ATOMS) and leaf is not None for leaf in [*old, *new])
    return not has_plain_values and not any(isinstance(leaf, Tensor) and id(leaf) in used for leaf in old)


class TrialState:
    def __init__(self, roots: Mapping[str, Any], weights: Sequence[Tensor], outside: Outside, share: Share) -> None:
        self.share = share
        self.changed: set[Holder] = set()  # In passes that were watched.
        self._roots, self._weights, self._outside = roots, weights, outside
        self._surroundings = ExitStack()
        self._generators: dict[str, Any] = {}
        self._watch: Watch | None = None

    @cached_property
    def reach(self) -> Reach:
        """Most modules are built only for their starting weights, so this waits for a pass."""
        reach = Reach(self._outside.reach, self._weights)
        for path, root in self._roots.items():
            reach.add(root, path)
        self._as_built = Watch(reach.holders.values())
        return reach

    def begin_pass(self, key: int, is_watched: bool) -> None:
        holders = self.reach.holders.values()
        self._outside.before_pass(self.share, is_watched)
        self._watch = Watch([*holders, *self._outside.starts]) if is_watched else None
        if is_watched or self._outside.uses_generators:
            self._surroundings.enter_context(seeded_generators(key))
        self._generators = generator_states() if is_watched else {}

    def end_pass(self, used: set[int]) -> tuple[str, bool]:
        """For a watched pass: why it cannot be fused, if so, and whether it has left tensors behind."""
        with self._surroundings:
            owners = generators_drawn_from(self._generators) if self._watch else []
        self._outside.uses_generators |= bool(owners)
        changes = self._outside.after_pass(thoroughly=self._watch is not None)
        if self._watch is None:
            return "", False
        changes |= {holder: self._watch.before[holder] for holder in self._watch.changed()}
        reasons = [f"draws from {owner} random generator" for owner in owners]
        for holder, before in changes.items():
            for path, old, new in differences(holder, before):
                if isinstance(holder, Entries | Items) and _is_kept_result(old, new, used, holder in self.changed):
                    continue
                is_own = self.reach.holders.get(holder.path) is holder
                reasons.append(
                    f'changes its attribute "{path}"' if is_own else f'changes "{path}", which is outside it'
                )
        self.changed.update(changes)
        return (reasons[0] if reasons else ""), bool(changes)

    def save(self) -> list[tuple[str, Tensor]]:
        """The caller holds the lock, as for a pass."""
        reaches = [self.reach, self._outside.reach]
        self._outside.give_to(self.share)
        own = {holder: holder.content() for holder in self._as_built.changed()}
        return _state.save(own | self._outside.snapshots(), reaches)

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        self._outside.give_to(self.share)
        for holder, content in _state.load(tensors, [self.reach, self._outside.reach]).items():
            if self.reach.holders.get(holder.path) is not holder:
                self._outside.track(holder, holder.content())
            holder.fill(content)
        self._outside.note_loaded()
