"""State that a model keeps outside its module: in globals, closures and classes, which all trials have in common."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from hfta._holders import Entries, Holder, Items
from hfta._reach import Reach
from hfta._watch import generator_states, generators_drawn_from

Share = dict[Holder, Any]  # One trial's snapshots. It has the starting content of any holder that it lacks.

_PASSES_PER_LOOK = 64  # For draws that no watched pass has made. A look takes as long as a small layer.


class Outside:
    """Gives each trial its own version of whatever a step has been seen to change, as if it trained alone.

    The holders have the content of the trial that last ran, until another does. So once any has changed, passes and
    builds must take turns.
    """

    def __init__(self) -> None:
        self.reach = Reach()
        self.uses_generators = False  # Python's or NumPy's global ones.
        self.starts: Share = {}  # Of the holders that steps change.
        self._still: Share = {}  # Of the others, as last seen.
        self._owner: Share | None = None
        self._logs: dict[Holder, list[Any]] = {}  # All that any trial added to a list or a set that only grows.
        self._last: Share = {}
        self._is_seen = False  # Whether only passes have run since `_still` was brought up to date.
        self._passes = 0
        self._generators: dict[str, Any] = {}

    @property
    def needs_lock(self) -> bool:
        return self.uses_generators or bool(self.starts)

    def give_to(self, share: Share | None) -> None:
        """With None, the holders are as before the sweep."""
        if share is self._owner:
            return
        if self._owner is not None:
            self._owner.update(self.snapshots())
        for holder, start in self.starts.items():
            holder.fill(content := (share or {}).get(holder, start))
            if holder in self._logs:
                self._last[holder] = content
        self._owner = share

    def snapshots(self) -> Share:
        return {holder: holder.content() for holder in self.starts}

    @contextmanager
    def building(self, behind_loss: Iterable[Holder]) -> Iterator[Share]:
        """Gives the new trial's share. That has what its build resets, or leaves for its loss, such as the module."""
        share: Share = {}
        self.give_to(share)
        before = {holder: holder.content() for holder in behind_loss if isinstance(holder, Entries)}
        try:
            yield share
            for holder, content in before.items():
                if holder.differs_from(content, thoroughly=False):
                    self.track(holder, content)
        finally:
            self._extend_logs()
            self.note_other_code()

    def note_other_code(self) -> None:
        """What that has changed, as a metric may, is no trial's state."""
        self._is_seen = False

    def before_pass(self, share: Share, thoroughly: bool) -> None:
        self.give_to(share)
        self._passes += 1
        if self._passes % _PASSES_PER_LOOK == 0 and not (self.uses_generators or thoroughly):
            self.uses_generators |= bool(generators_drawn_from(self._generators))
            self._generators = generator_states()
        if self._is_seen and not thoroughly:
            return
        self._is_seen = True
        for holder in list(self.reach.holders.values()):
            if holder not in self.starts and (
                holder not in self._still or holder.differs_from(self._still[holder], thoroughly)
            ):
                self._still[holder] = holder.content()

    def after_pass(self, thoroughly: bool) -> Share:
        """Gives the holders that changed for the first time, with what they had."""
        changed = {one: was for one, was in list(self._still.items()) if one.differs_from(was, thoroughly)}
        for holder, start in changed.items():
            self.track(holder, start)
        self._extend_logs()
        return changed

    def track(self, holder: Holder, start: Any) -> None:
        if holder in self.starts:
            return
        now = holder.content()
        holder.fill(start)  # It throws if it cannot be.
        holder.fill(now)
        self.starts[holder] = start
        self._still.pop(holder, None)
        if isinstance(holder, Items):
            self._logs[holder], self._last[holder] = list(start), start

    def note_loaded(self) -> None:
        """A checkpoint has filled the holders, so what a log holds now is no news."""
        self._last = {holder: holder.content() for holder in self._logs}

    def finish(self, winner: Share | None) -> None:
        """Leaves the holders as the winner has them. A log gets the entries of all trials, as the user would expect."""
        self.give_to(winner)
        for holder, log in self._logs.items():
            holder.fill(log)

    def _extend_logs(self) -> None:
        for holder, log in list(self._logs.items()):
            last, now = self._last[holder], holder.content()
            if isinstance(holder.subject, set):
                grew, added = holder.subject.issuperset(last), holder.subject.difference(last)
            else:
                grew, added = len(now) >= len(last) and (not last or now[len(last) - 1] is last[-1]), now[len(last) :]
            if grew:
                log += added
                self._last[holder] = now
            else:
                del self._logs[holder]
