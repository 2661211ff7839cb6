"""The step that the peer `compile` gives to torch.compile."""

import copy
import unittest
from importlib.util import find_spec

from workloads import Conv, NormedConvs, Workload


@unittest.skipUnless(find_spec("torch"), "this Python lacks PyTorch")
class StepTest(unittest.TestCase):
    def test_it_is_one_graph_that_trains_each_trial_as_adam_does(self) -> None:
        import torch
        from compile_peer import make_step
        from torch_peer import make_batch, make_model

        torch.manual_seed(0)
        workload = Workload(NormedConvs((Conv(2, 3),)), (1, 5, 5), classes=4, batch_size=7, trials=3)
        features, labels = make_batch(workload, "cpu")
        models = [make_model(workload) for _ in range(workload.trials)]
        rates = [0.01, 0.02, 0.05]
        step, weights = make_step(copy.deepcopy(models), torch.tensor(rates), features, labels)
        compiled = torch.compile(step, fullgraph=True, backend="aot_eager")  # Inductor would take a minute.
        for _ in range(3):
            compiled()
        for trial, (model, rate) in enumerate(zip(models, rates, strict=True)):
            optimizer = torch.optim.Adam(model.parameters(), rate)
            for _ in range(3):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(features), labels).backward()
                optimizer.step()
            for name, wanted in model.named_parameters():
                torch.testing.assert_close(weights[name][trial], wanted, atol=1e-4, rtol=0)
