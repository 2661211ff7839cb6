"""DataLoaders and other sources of batches, and `step`."""

import itertools
import os
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from recipes import TRAINING, VALIDATION, check, kill_and_go_on, loaders, net, plain_loop, sweep_of, tune, validate
from solo import backends
from torch import nn, optim
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, WeightedRandomSampler

import hfta
from hfta import _stream

RATES = {"lr": [0.01, 0.02, 0.04]}


def alone(build=net, **options):
    return lambda params: plain_loop(
        build, lambda model: ([optim.Adam(model.parameters(), params["lr"])], []), **options
    )


def seeded():
    return torch.Generator().manual_seed(4)


class Rows(IterableDataset):
    def __iter__(self):
        return (TRAINING[row] for row in range(len(TRAINING)))


def doubled(items):
    x, y = torch.utils.data.default_collate(items)
    return 2 * x, y


class Counting:
    """It shuffles by its own count of passes, and in place."""

    def __init__(self):
        self.passes, self.batches = 0, list(loaders()[0])[:-1]

    def __iter__(self):
        self.passes += 1
        random.Random(self.passes).shuffle(self.batches)
        yield from self.batches


class Scaled(Dataset):
    scale = 1

    def __len__(self):
        return len(TRAINING)

    def __getitem__(self, row):
        return self.scale * TRAINING[row][0], TRAINING[row][1]


def triple(worker):
    torch.utils.data.get_worker_info().dataset.scale = 3


LOADERS = {
    "with a count of its own": Counting,
    "set up in its workers": lambda: DataLoader(Scaled(), 8, num_workers=1, worker_init_fn=triple),
    "shuffled": lambda: DataLoader(TRAINING, 8, shuffle=True, generator=seeded(), drop_last=True),
    "weighted": lambda: DataLoader(TRAINING, 8, sampler=WeightedRandomSampler(range(52), 30, generator=seeded())),
    "collated by workers": lambda: DataLoader(TRAINING, 10, collate_fn=doubled, num_workers=1),
    "of subsets": lambda: DataLoader(Subset(Subset(TRAINING, range(51, 5, -1)), range(0, 46, 2)), 8),
    "iterable": lambda: DataLoader(Rows(), 8),
    "a last batch of one row": lambda: DataLoader(TRAINING, 17),
}


@pytest.mark.parametrize("name", LOADERS)
def test_a_loaders_batches_are_kept(name):
    check(tune(RATES, data=LOADERS[name]()), alone(data=lambda: (LOADERS[name](), loaders()[1])))


class Noisy(Dataset):
    def __init__(self):
        self.own, self.reads = np.random.default_rng(), 0

    def __len__(self):
        return len(TRAINING)

    def __getitem__(self, row):
        self.reads += 1
        x, y = TRAINING[row]
        return x + 0.1 * (torch.randn(6) + random.random() + np.random.rand() + self.own.random()), y


@pytest.fixture
def no_cache(monkeypatch):
    monkeypatch.setattr(_stream.Cache, "put", lambda *arguments: None)


def test_augmentation_is_the_same_after_a_kill_with_any_workers(no_cache):
    def call(workers, **options):
        data = DataLoader(Noisy(), 8, shuffle=True, num_workers=workers)
        return tune(RATES | {"epochs": 12}, {"checkpoints": {"interval": 0}}, data=data, threads=1, **options)

    whole = call(0, db="whole.db")
    assert kill_and_go_on(lambda **options: call(0, **options)).curves == whole.curves
    assert call(1, db="workers.db").curves == whole.curves
    assert len(set(whole.curves[0]["train_loss"])) == 12


def test_all_arrays_share_one_reading():
    noisy = Noisy()
    tune({"lr": [0.01, 0.02, 0.03, 0.04], "epochs": 10}, {}, data=DataLoader(noisy, 8), width=1)
    assert len(backends()) == 4
    assert 10 * 52 <= noisy.reads < 11 * 52


def test_a_function_of_parameters_makes_the_loaders():
    def data(batch_size):
        return DataLoader(TRAINING, batch_size), DataLoader(VALIDATION, batch_size)

    result = tune(RATES | {"batch_size": [4, 16]}, data=data, validation=None)
    check(result, lambda params: alone(data=lambda: data(params["batch_size"]))(params))


def test_a_function_that_changes_a_dataset_of_other_trials_is_refused():
    dataset = Scaled()

    def data(scale):
        dataset.scale = scale
        return DataLoader(dataset, 8)

    with pytest.raises(ValueError, match='changes "scale" of a dataset'):
        tune({"scale": [1, 2]}, data=data)


def test_an_endless_generator_goes_on_from_epoch_to_epoch(no_cache):
    def batches():
        while True:
            yield from loaders()[0]

    class Epochs:
        stream = None

        def __iter__(self):
            self.stream = self.stream or batches()
            return (next(self.stream) for _ in range(9))

    settings = {"steps_per_epoch": 9, "early_terminate": {"type": "hyperband", "min_iter": 2}}
    check(tune(RATES, settings, data=batches), alone(data=lambda: (Epochs(), loaders()[1])))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(7, 5, padding_idx=0), nn.Linear(5, 2)

    def forward(self, words):
        return self.head(self.words(words).sum(1))


def padded(items):
    return {"words": pad_sequence(items, batch_first=True), "odd": torch.stack([one[0] % 2 for one in items])}


def tag(model, batch):
    return F.cross_entropy(model(batch["words"]), batch["odd"])


def texts_in_loaders(lengths):
    texts = [torch.randint(1, 7, (n,), generator=torch.Generator().manual_seed(row)) for row, n in enumerate(lengths)]
    return DataLoader(texts[:-8], 2, collate_fn=padded), DataLoader(texts[-8:], 3, collate_fn=padded)


@pytest.mark.parametrize("kernels", ["lanes", "single", "aten"])
def test_batches_whose_shapes_vary_fuse_across_rungs_and_a_kill(kernels, capsys):
    """Six shapes are common, and get graphs. One is rare."""
    pair = texts_in_loaders([*(1 + row // 2 % 6 for row in range(36)), 11, 2, 3, 4, 5, 6, 7, 8, 9, 1])
    data = {"data": pair[0], "validation": pair[1], "kernels": kernels}
    result = kill_and_go_on(lambda **options: tune(RATES, build=Tagger, step=tag, **data, **options), epoch=1)
    check(result, alone(Tagger, data=lambda: pair, step=tag))
    assert "trial by trial" not in capsys.readouterr().err
    assert tune(RATES, build=Tagger, step=tag, **data, db="whole.db").curves == result.curves


def test_a_common_shape_runs_no_python():
    train, validation = texts_in_loaders([1 + row // 2 % 6 for row in range(44)])
    read, write = os.pipe()  # A count in Python would be a trial's state.

    def counted(model, batch):
        os.write(write, b".")
        return tag(model, batch)

    counts = []
    for epochs in 1, 4:
        options = {"data": train, "validation": validation, "step": counted, "db": f"{epochs}.db", "threads": 1}
        tune(RATES | {"epochs": epochs}, {}, Tagger, **options)
        counts.append(len(os.read(read, 10_000)))
    assert counts[0] == counts[1]


def test_shapes_that_never_repeat_go_trial_by_trial(capsys):
    pair = texts_in_loaders(range(1, 41))
    result = tune(RATES, build=Tagger, data=pair[0], validation=pair[1], step=tag)
    check(result, alone(Tagger, data=lambda: pair, step=tag))
    assert "many passes go trial by trial" in capsys.readouterr().err


def test_a_shape_that_first_comes_in_a_later_epoch():
    class Growing:
        passes = 0

        def __iter__(self):
            self.passes += 1
            return iter(DataLoader(TRAINING, 8 if self.passes < 3 else 9))

    result = tune(RATES, {}, data=Growing())
    stream = Growing()
    endless = (batch for _ in itertools.count() for batch in stream)
    batches = [[next(endless) for _ in range(7)] for _ in range(5)]

    class InTurn:
        def __init__(self):
            self.epochs = iter(batches)

        def __iter__(self):
            return iter(next(self.epochs))

    for trial in result.leaderboard:
        curve, _ = alone(data=lambda: (InTurn(), loaders()[1]))(trial["params"])
        assert result.curves[trial["number"]]["val_loss"] == pytest.approx(curve, rel=2e-4)


def test_an_endless_sampler_and_a_list_from_a_function():
    class Endless(torch.utils.data.Sampler):
        def __iter__(self):
            return itertools.cycle(range(48))

    endless = tune(RATES, {"steps_per_epoch": 6}, data=DataLoader(TRAINING, 8, sampler=Endless()))
    assert tune(RATES, {}, data=lambda: list(loaders()[0])[:6], db="list.db").curves == endless.curves


def test_a_loader_that_fails_stops_the_sweep_and_loses_no_trial():
    class Fragile(Noisy):
        most = 200

        def __getitem__(self, row):
            if self.reads > Fragile.most:
                raise OSError("the disk is gone")
            return super().__getitem__(row)

    with pytest.raises(RuntimeError, match="(?s)the disk is gone.*No trial is lost"):
        tune(RATES, data=DataLoader(Fragile(), 8))
    Fragile.most = 10**6
    assert (
        tune(RATES, data=DataLoader(Fragile(), 8)).curves == tune(RATES, data=DataLoader(Noisy(), 8), db="b.db").curves
    )


def test_other_batches_are_other_data():
    tune(RATES)
    with pytest.raises(ValueError, match="data: it is not what the sweep ran on"):
        tune(RATES, data=DataLoader(TRAINING, 8, collate_fn=doubled))


def test_a_change_to_any_row_is_other_data():
    x, y = (one.clone() for one in TRAINING.tensors)
    data = DataLoader(torch.utils.data.TensorDataset(x, y), 2)
    tune(RATES, data=data)
    x[-1, 0] += 1
    with pytest.raises(ValueError, match="data: it is not what the sweep ran on"):
        tune(RATES, data=data)


@pytest.mark.parametrize("kind", [torch.utils.data.TensorDataset, lambda *both: list(zip(*both, strict=True))])
def test_so_is_a_change_to_a_row_that_the_first_epoch_lacks(kind):
    x, y = (one.clone() for one in TRAINING.tensors)
    data = DataLoader(kind(x, y), 8)
    tune(RATES, {"steps_per_epoch": 2}, data=data)
    x[-1, 0] += 1
    with pytest.raises(ValueError, match="data: it is not what the sweep ran on"):
        tune(RATES, {"steps_per_epoch": 2}, data=data)


@pytest.mark.parametrize("changed", ["a", "b"])
def test_so_is_a_change_to_the_loader_of_another_trial(changed):
    parts = {name: torch.utils.data.TensorDataset(*(one.clone() for one in TRAINING.tensors)) for name in "ab"}

    def run():
        return tune(RATES | {"part": ["a", "b"]}, data=lambda part: DataLoader(parts[part], 8))

    assert run().curves == run().curves
    parts[changed].tensors[0][-1, 0] += 1
    with pytest.raises(ValueError, match="data: it is not what the sweep ran on"):
        run()


def test_a_dict_whose_target_is_unclear_is_refused():
    class ByName(nn.Linear):
        def forward(self, kind, x):
            return super().forward(x)

    x, y = TRAINING.tensors
    with pytest.raises(ValueError, match='must be called "labels"'):
        hfta.tune(lambda: ByName(6, 6), sweep_of({}), {"kind": y, "x": x}, loss=F.mse_loss)


def test_a_label_beyond_the_outputs_in_a_later_batch_fails_the_trial():
    x, y = VALIDATION.tensors
    validation = DataLoader(torch.utils.data.TensorDataset(x, torch.cat([y[:-1], torch.tensor([255])])), 8)
    with pytest.raises(RuntimeError, match="the label 255"):
        tune({}, {"metric": "val_f1"}, validation=validation, loss=nn.CrossEntropyLoss(ignore_index=255))


def test_a_step_gives_metrics_and_takes_parameters():
    def step(model, batch, penalty=0.0):
        scores = model(batch["x"])
        loss = F.cross_entropy(scores, batch["y"]) + penalty * scores.square().mean()
        return {"loss": loss, "hits": (scores.argmax(1) == batch["y"]).float().mean()}

    data, held_out = ({"y": part.tensors[1], "x": part.tensors[0]} for part in (TRAINING, VALIDATION))
    sweep = sweep_of(
        {"penalty": [0.0, 0.5], "lr": 0.03, "batch_size": 52}, metric={"name": "val_hits", "goal": "maximize"}
    )
    result = hfta.tune(net, sweep, data, validation=held_out, step=step)

    def loop(params):
        def its_step(model, batch):
            return step(model, batch, params["penalty"] * model.training)["loss"]

        return alone(data=lambda: ([data], [held_out]), step=its_step)(params)

    check(result, loop)
    assert result.leaderboard[0]["value"] == pytest.approx(step(result.model, held_out)["hits"].item())


def test_a_steps_number_that_is_no_mean_is_that_of_all_the_rows():
    def step(model, batch):
        return (model(batch[0]) - batch[0][:, :3]).square().mean().sqrt()

    rows = torch.randn(900, 6) * torch.linspace(0.1, 5, 900)[:, None]
    result = hfta.tune(net, sweep_of({"epochs": 1}), (rows[:50],), validation=(rows,), step=step)
    assert result.leaderboard[0]["value"] == pytest.approx(validate(result.model, [(rows,)], step), rel=1e-5)


def test_a_loss_and_metrics_are_those_of_the_whole_loader():
    def median(output, target):
        return output.median()

    metric = {"metric": "val_f1"}
    result = tune(RATES, metric, loss=lambda output, y: F.cross_entropy(output, y).sqrt(), metrics={"median": median})
    output = result.model(VALIDATION.tensors[0])
    best = result.leaderboard[0]["metrics"]
    assert best["val_median"] == pytest.approx(output.median().item(), rel=1e-5)
    assert best["val_loss"] == pytest.approx(F.cross_entropy(output, VALIDATION.tensors[1]).sqrt().item(), rel=1e-5)


def test_workers_of_the_sweep_get_the_loader_the_step_and_the_optimizer():
    def step(model, batch):
        return {"loss": F.cross_entropy(model(batch[0]), batch[1]), "size": batch[0].abs().mean()}

    def optimizer(model, lr):
        return optim.Adam(model.parameters(), lr)

    check(tune(RATES, step=step, optimizer=optimizer, workers=1), alone())


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        ({"batch_size": [4, 8]}, {}, "A DataLoader has its own"),
        ({}, {"validation": None}, "cannot be split"),
        ({}, {"data": iter(loaders()[0])}, "can be read only once"),
        ({}, {"data": DataLoader([("a", 1), ("b", 2)], 2)}, "must hold only tensors"),
        ({}, {"step": lambda model, batch: {"cost": 1}}, 'a dict with "loss"'),
        ({}, {"step": tag, "loss": F.cross_entropy}, "gives the loss and the metrics itself"),
    ],
)
def test_mistakes_are_refused_before_training(parameters, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tune(parameters, **options)
