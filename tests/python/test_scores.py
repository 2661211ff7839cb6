"""A score is that of the whole validation set."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from plain import ROWS, TRAINING, VALIDATION, tune
from sklearn.metrics import f1_score, roc_auc_score
from solo import backends
from torch import nn

from hfta import _model, _scoring


def sorted_rows(count=900):
    """No batch is like another, and the first has no labels where -100 is for none."""
    x = torch.randn(count, 5)
    y = (x[:, 1:] + torch.randn(count, 4)).argmax(1)
    return x[y.argsort()], y.sort().values


def linear():
    return nn.Linear(5, 4)


def macro_f1(output, target):
    return f1_score(target, output.argmax(1), average="macro")


def area(output, target):
    return roc_auc_score(target == 0, output[:, 0])


@pytest.mark.parametrize("most_bytes", [_scoring.MOST_BYTES, 2000])
def test_scikit_learns_metrics_get_all_the_rows_and_cost_no_fusion(most_bytes, monkeypatch):
    monkeypatch.setattr(_scoring, "MOST_BYTES", most_bytes)
    (x, y), test = sorted_rows(), sorted_rows(100)
    metrics = {"mine": macro_f1, "area": area}
    result = tune(linear, {"lr": [0.1, 0.2, 0.4], "epochs": 3}, validation=(x, y), test=test, metrics=metrics)
    best = result.leaderboard[0]
    with torch.no_grad():
        for name, metric in metrics.items():
            assert best["metrics"][f"val_{name}"] == pytest.approx(metric(result.model(x), y), rel=1e-5)
            assert best["test"][f"test_{name}"] == pytest.approx(metric(result.model(test[0]), test[1]), rel=1e-5)
    assert "unfused" not in backends()


def masked(output, target):
    is_labelled = target > 0
    return (F.cross_entropy(output, target, reduction="none") * is_labelled).sum() / is_labelled.sum()


def dice(output, target):
    shares, truth = output.softmax(1), F.one_hot(target, 4)
    return 1 - (2 * (shares * truth).sum(0) / (shares + truth).sum(0)).mean()


@pytest.mark.parametrize("most_bytes", [_scoring.MOST_BYTES, 2000])
@pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss(torch.tensor([1.0, 7, 2, 0.1]), ignore_index=3),
        nn.CrossEntropyLoss(reduction="sum"),
        masked,
        dice,
    ],
    ids=["weighted", "sum", "masked", "dice"],
)
def test_a_loss_is_that_of_all_the_rows(loss, most_bytes, monkeypatch):
    monkeypatch.setattr(_scoring, "MOST_BYTES", most_bytes)
    x, y = sorted_rows(1300)
    result = tune(linear, {"lr": [0.01, 0.02], "epochs": 2}, validation=(x, y), loss=loss)
    assert result.leaderboard[0]["value"] == pytest.approx(loss(result.model(x), y).item(), rel=1e-5)


@pytest.mark.parametrize("kernels", ["lanes", "aten"])
def test_batches_with_no_labels_count_for_nothing(kernels):
    x, y = sorted_rows(1300)
    y[:600] = -100
    few = torch.where(torch.arange(48) % 6 == 0, TRAINING[1], -100)
    result = tune(linear, {"lr": [0.1, 0.2], "batch_size": 2}, data=(ROWS, few), validation=(x, y), kernels=kernels)
    found, scores = result.leaderboard[0]["metrics"], result.model(x)
    assert [trial["state"] for trial in result.leaderboard] == ["COMPLETE"] * 2 and 0 < found["train_loss"] < 2
    assert found["val_loss"] == pytest.approx(F.cross_entropy(scores, y).item(), rel=1e-5)
    assert found["val_accuracy"] == (scores.argmax(1) == y).sum().item() / 700


class TimeFirst(nn.Linear):
    """Its rows are on axis 1, and come with a mean over them."""

    def forward(self, x):
        scores = super().forward(x)
        return {"scores": torch.stack([scores, 2 * scores]), "penalty": scores.square().mean()}


class Centred(nn.Linear):
    """A row's output depends on the others."""

    def forward(self, x):
        scores = super().forward(x - x.mean(0))
        return {"scores": torch.stack([scores, scores]), "penalty": scores.sum() * 0}


@pytest.mark.parametrize("kind", [TimeFirst, Centred])
def test_outputs_of_any_form_are_joined(kind):
    def loss(output, target):
        return F.cross_entropy(output["scores"][1], target) + 0.1 * output["penalty"]

    x, y = sorted_rows()
    metrics = {"middle": lambda output, target: output["scores"][0].median()}
    result = tune(lambda: kind(5, 4), {"lr": [0.1, 0.2], "epochs": 2}, validation=(x, y), loss=loss, metrics=metrics)
    found, output = result.leaderboard[0]["metrics"], result.model(x)
    assert found["val_loss"] == pytest.approx(loss(output, y).item(), rel=1e-5)
    assert found["val_middle"] == pytest.approx(output["scores"][0].median().item(), abs=1e-5)


@pytest.mark.parametrize("most_bytes", [_model._MOST_BYTES_AT_ONCE, 0])
def test_numbers_that_the_model_reduces_itself(most_bytes, monkeypatch):
    class Reduces(nn.Linear):
        def forward(self, x, labels):
            scores = super().forward(x)
            mean = F.cross_entropy(scores, labels[:, 0])
            return {"mean": mean, "count": (x[:, 0] > 0).sum(), "scores": scores, "cache": object()}

    monkeypatch.setattr(_model, "_MOST_BYTES_AT_ONCE", most_bytes)
    x, y = sorted_rows(1300)
    y[:600] = -100
    result = tune(
        lambda: Reduces(5, 4),
        data=(ROWS, TRAINING[1][:, None], TRAINING[1]),
        validation=(x, y[:, None], y),
        loss=lambda output, target: output["mean"],
        metrics={"count": lambda output, target: float(output["count"].numpy())},
    )
    found, output = result.leaderboard[0]["metrics"], result.model(x, y[:, None])
    assert found["val_loss"] == pytest.approx(output["mean"].item(), rel=1e-5) and found["val_count"] == output["count"]
    assert "unfused" not in backends()


def test_an_output_of_any_class():
    class Wraps(nn.Linear):
        def forward(self, x):
            return SimpleNamespace(scores=super().forward(x))

    x, y = sorted_rows()
    metrics = {"mine": lambda output, target: macro_f1(output.scores, target)}
    result = tune(lambda: Wraps(5, 4), validation=(x, y), loss=lambda out, y: dice(out.scores, y), metrics=metrics)
    assert result.leaderboard[0]["metrics"]["val_mine"] == pytest.approx(metrics["mine"](result.model(x), y))


def test_trials_are_never_ranked_on_different_losses():
    def needs(output, target, scale):
        return scale * F.cross_entropy(output, target)

    def has_default(output, target, scale=1.0):
        return scale * F.cross_entropy(output, target)

    with pytest.raises(ValueError, match=r'(?s)scale varies.*test_scores.py:\d+, give "scale" a default'):
        tune(linear, {"scale": [0.1, 1]}, loss=needs)
    with pytest.raises(ValueError, match="not by train_loss"):
        tune(linear, {"scale": [0.1, 1]}, {"metric": {"name": "train_loss"}}, loss=has_default)
    result = tune(linear, {"scale": 3}, loss=needs)
    assert result.leaderboard[0]["value"] == pytest.approx(needs(result.model(VALIDATION[0]), VALIDATION[1], 3).item())
