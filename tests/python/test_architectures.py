"""A sample of the architectures that `./dev survey` compares with solo training."""

import sys
from pathlib import Path

import pytest
from recipes import optional

for _library in "timm", "torchvision", "transformers":
    optional(_library)
sys.path.append(str(Path(__file__).parents[2] / "bench"))
survey = optional("survey")

SAMPLE = ["efficientnet", "swin_v2", "eva02", "resnet_blur", "sequencer", "hf_bert", "hf_llama", "hf_t5", "hf_opt"]


@pytest.mark.parametrize("name", SAMPLE)
def test_its_whole_step_is_on_our_kernels_and_right(name):
    found = survey.examine(survey.ARCHITECTURES[name])
    assert found["is_right"] and found["whole_step"], found


@pytest.mark.parametrize(("name", "operator"), [("hf_bloom", "custom_backward"), ("hf_mixtral", "_grouped_mm")])
def test_what_leaves_the_kernels_is_named(name, operator):
    found = survey.examine(survey.ARCHITECTURES[name])
    assert found["is_right"] and found["fuses"] and operator in found["notes"][0], found


def test_the_survey_finds_a_wrong_step(monkeypatch):
    plain = survey.alone
    monkeypatch.setattr(survey, "alone", lambda one, batches, lr, *rest: plain(one, batches, 1.01 * lr, *rest))
    assert not survey.examine(survey.ARCHITECTURES["mixer"])["is_right"]
