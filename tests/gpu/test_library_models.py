"""Models from libraries, and code that branches or uses autograd, on a GPU beside a plain loop on the CPU."""

import pytest
import test_branches
import test_operators
import torch.nn.functional as F
import zoo
from recipes import check
from solo import backends, check_against_solo


@pytest.mark.parametrize("name", ["efficientnet", "swin", "hf_bert", "hf_llama"])
def test_an_architecture_fuses_and_is_right(name):
    from test_architectures import survey  # Without its libraries, that skips this.

    found = survey.examine(survey.ARCHITECTURES[name], "cuda")
    assert found["is_right"] and found["fuses"], found


@pytest.mark.parametrize("name", ["OnTheBatch", "OnItsWeights", "Remembering", "Selecting"])
def test_every_branch_gives_the_numbers_of_the_plain_loop(name):
    build = getattr(test_branches, name)
    check(test_branches.run(build, device="cuda", width=4), test_branches.alone(build))


@pytest.mark.parametrize("build", test_operators.CASES)
def test_it_fuses_and_matches_solo(build):
    check_against_solo(build, zoo.table, F.cross_entropy, {"factor": {"min": 0.2, "max": 0.9}})
    assert "unfused" not in backends()


def test_packed_sequences_fuse():
    check_against_solo(test_operators.Packed, test_operators.ragged, F.cross_entropy)
    assert "unfused" not in backends()
