"""The user's loaders, optimizers and schedules on a GPU, beside a plain loop on the CPU."""

import pytest
from recipes import check, tune
from test_optimizers import RATES, RECIPES, alone, as_lightning_has_it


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
