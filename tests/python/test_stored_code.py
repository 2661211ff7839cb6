"""Stored results belong to the code that made them."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from plain import tune
from sklearn.metrics import f1_score
from torch import nn

NET = """
class Net(nn.Linear):
    def __init__(self, kind="a", rate=0.0):
        super().__init__(5, 4)
        self.kind, self.rate = kind, rate
        self.register_buffer("order", torch.tensor([1.0, 2, 3, 4]))
        self.signs = torch.tensor([1.0, -1, 1, 1, 1])

    def forward(self, x):  # A comment.
        x = x.tanh() if self.kind == "c" else x
        x = x * 2 if self.rate > 0.7 else x
        return super().forward(x * self.signs) * self.order + torch.tensor([0.0, 0, 0, 0.5])
"""
SPACE = {"kind": ["a", "b", "c"], "rate": {"min": 0.0, "max": 1.0}, "epochs": 1}
RANDOM = {"method": "random", "run_cap": 12}


def net(source=NET):
    names = {"nn": nn, "torch": torch, "__name__": "users_net"}
    exec(source, names)
    return names["Net"]


@pytest.mark.parametrize(
    "edit",
    [("1.0, 2, 3, 4", "2.0, 1, 3, 4"), ("1.0, -1", "1.0, 1"), ("0.5]", "0.501]"), ("tanh", "sin"), ("x * 2", "x * 3")],
    ids=["buffer", "attribute", "constant", "one value", "end of a range"],
)
def test_an_edit_is_refused_even_with_extend(edit):
    tune(net(), SPACE, RANDOM)
    with pytest.raises(ValueError, match="the code: Net.* is not as it was"):
        tune(net(NET.replace(*edit)), SPACE, RANDOM | {"run_cap": 13}, extend=True)


def test_comments_and_lines_are_no_edit():
    first = tune(net(), SPACE, RANDOM)
    assert tune(net("\n\n" + NET.replace("A comment", "Another")), SPACE, RANDOM).leaderboard == first.leaderboard


def test_an_edit_that_no_try_can_reach_is_refused():
    late = NET.replace("x * 2 if self.rate > 0.7", "x * 2 if x.max() > 100")
    tune(net(late), {"epochs": 1})
    with pytest.raises(ValueError, match="is not as it was"):
        tune(net(late.replace("x * 2", "x * 3")), {"epochs": 1}, extend=True)


def test_code_for_a_new_value_needs_extend():
    tune(net(), SPACE, RANDOM)
    more = net(NET.replace("        x = x * 2", '        x = x.sin() if self.kind == "d" else x\n        x = x * 2'))
    with pytest.raises(ValueError, match="the source of Net or its loss was edited"):
        tune(more, SPACE, RANDOM)
    space = SPACE | {"kind": ["a", "b", "c", "d"]}
    assert len(tune(more, space, RANDOM | {"run_cap": 14}, extend=True).leaderboard) == 14


def test_settings_that_only_later_steps_or_the_backward_pass_show_are_seen():
    class Late(nn.Module):
        def __init__(self, start):
            super().__init__()
            self.start, self.steps = start, 0

        def forward(self, output, target):
            self.steps += 1
            return F.cross_entropy(output, target) * (1 + (self.steps > self.start))

    def clipped(limit):
        model = nn.Linear(5, 4)
        model.weight.register_hook(lambda slope: slope.clamp(max=limit))
        return model

    tune(partial(clipped, 0.1), db="hook.db")
    tune(net(), loss=Late(5))
    with pytest.raises(ValueError, match="is not as it was"):
        tune(partial(clipped, 0.2), db="hook.db")
    with pytest.raises(ValueError, match="was edited"):
        tune(net(), loss=Late(6))


def test_an_edit_of_a_loss_or_a_metric_is_seen():
    def run(weight=1.0, average="macro"):
        weights = torch.tensor([1, 1, 1, weight])
        metrics = {"mine": lambda output, target: f1_score(target, output.argmax(1), average=average)}
        return tune(net(), loss=lambda output, target: F.cross_entropy(output, target, weights), metrics=metrics)

    assert run().leaderboard == run().leaderboard
    for edit in {"weight": 1.5}, {"average": "micro"}:
        with pytest.raises(ValueError, match="is not as it was"):
            run(**edit)
