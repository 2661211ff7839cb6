"""The user's loaders, optimizers and schedules on a GPU, beside a plain loop on the CPU."""

import pytest
from recipes import check, tune
from test_loaders import Tagger, tag, texts_in_loaders
from test_loaders import alone as alone_on
from test_optimizers import RATES, RECIPES, alone, as_lightning_has_it, muon


@pytest.mark.parametrize("kernels", ["auto", "aten"])
@pytest.mark.parametrize("name", ["groups", "one cycle", "plateau", "adagrad", "any of three"])
def test_an_optimizer_takes_the_steps_of_the_plain_loop_across_rungs(name, kernels):
    result = tune(RATES, optimizer=as_lightning_has_it(RECIPES[name]), device="cuda", kernels=kernels)
    check(result, alone(RECIPES[name]))


@pytest.mark.parametrize("more", [{"ema": 0.8}, {"accumulate": 3, "ema": 0.5, "clip_norm": 0.4}])
@pytest.mark.parametrize("name", ["in sequence", "one's own"])
def test_accumulating_and_averaging(name, more):
    result = tune(RATES | more, optimizer=as_lightning_has_it(RECIPES[name]), device="cuda")
    check(result, alone(RECIPES[name], **more))


def test_muon():
    result = tune(RATES | {"epochs": 1, "clip_norm": 0.3}, {}, optimizer=as_lightning_has_it(muon), device="cuda")
    for trial in result.leaderboard:
        assert trial["value"] == pytest.approx(alone(muon, epochs=1, clip_norm=0.3)(trial["params"])[0][0], rel=2e-3)


def test_batches_whose_shapes_vary():
    pair = texts_in_loaders([*(1 + row // 2 % 6 for row in range(36)), 11, 2, 3, 4, 5, 6, 7, 8, 9, 1])
    result = tune(RATES, build=Tagger, step=tag, data=pair[0], validation=pair[1], device="cuda")
    check(result, alone_on(Tagger, data=lambda: pair, step=tag))
