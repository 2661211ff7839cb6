"""Lightning's modules beside its own Trainer, and Hugging Face's models beside a plain loop."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from recipes import EPOCHS, RUNGS, TRAINING, VALIDATION, check, kill_and_go_on, net, optional, plain_loop, sweep_of
from solo import backends
from torch import optim
from torch.utils.data import DataLoader

import hfta

L, peft, torchmetrics, transformers = map(optional, ["lightning", "peft", "torchmetrics", "transformers"])
QUIET = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)


class Classifier(L.LightningModule):
    def __init__(self, lr: float = 0.01):
        super().__init__()
        self.save_hyperparameters()
        self.net = net()

    def training_step(self, batch, batch_idx):
        x, y = batch
        loss = F.cross_entropy(self.net(x), y, label_smoothing=0.1)
        self.log("train/loss", loss, prog_bar=True)
        return {"loss": loss}

    def validation_step(self, batch, batch_idx):
        x, y = batch
        scores = self.net(x) + torch.zeros(3, device=self.device)
        self.log_dict({"val/loss": F.cross_entropy(scores, y), "val_acc": (scores.argmax(1) == y).float().mean()})

    def configure_optimizers(self):
        optimizer = optim.SGD(self.parameters(), self.hparams.lr, momentum=0.9)
        cycle = optim.lr_scheduler.OneCycleLR(optimizer, self.hparams.lr, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}


class Rows(L.LightningDataModule):
    def __init__(self, batch_size: int = 8):
        super().__init__()
        self.batch_size = batch_size

    def setup(self, stage):
        self.parts = TRAINING, VALIDATION

    def train_dataloader(self):
        return DataLoader(self.parts[0], self.batch_size)

    def val_dataloader(self):
        return DataLoader(self.parts[1], self.batch_size)


def under_lightning(params, epochs):
    torch.manual_seed(0)
    module = Classifier(params["lr"])
    trainer = L.Trainer(accelerator="cpu", max_epochs=epochs, accumulate_grad_batches=2, **QUIET)
    trainer.fit(module, Rows(params["batch_size"]))
    return {
        "val_loss": trainer.callback_metrics["val/loss"].item(),
        "val_acc": trainer.callback_metrics["val_acc"].item(),
    }


@pytest.mark.parametrize("build", [Classifier, lambda lr: Classifier(lr)])
def test_a_lightning_module_gets_the_numbers_of_its_trainer_across_rungs_and_a_kill(build):
    parameters = {"lr": [0.02, 0.05, 0.1], "batch_size": [6, 8], "accumulate": 2, "epochs": 12}
    sweep = sweep_of(parameters, metric={"name": "val_acc", "goal": "maximize"}, **RUNGS)
    result = kill_and_go_on(lambda **options: hfta.tune(build, sweep, Rows, device="cpu", **options), epoch=1)
    complete = [trial for trial in result.leaderboard if trial["state"] == "COMPLETE"]
    for trial in complete:
        expected = under_lightning(trial["params"], 12)
        assert {name: trial["metrics"][name] for name in expected} == pytest.approx(expected, rel=2e-4)
    assert complete and "unfused" not in backends()
    assert isinstance(result.model, Classifier) and "log" not in vars(result.model)


def test_a_metric_object_of_each_trial_and_a_part_in_evaluation_mode():
    class Measured(Classifier):
        def __init__(self, lr):
            super().__init__(lr)
            self.f1 = torchmetrics.F1Score("multiclass", num_classes=3, average="macro")
            self.net.append(torch.nn.Dropout().eval())

        def validation_step(self, batch, batch_idx):
            self.log("val_f1", self.f1(self.net(batch[0]), batch[1]))

    sweep = sweep_of({"lr": [0.02, 0.05, 0.1]}, metric={"name": "val_f1", "goal": "maximize"}, **RUNGS)
    best = hfta.tune(Measured, sweep, Rows(), device="cpu").leaderboard[0]
    torch.manual_seed(0)
    module, trainer = Measured(best["params"]["lr"]), L.Trainer(accelerator="cpu", max_epochs=EPOCHS, **QUIET)
    trainer.fit(module, Rows())
    assert best["value"] == pytest.approx(trainer.callback_metrics["val_f1"].item())


def changed(**methods):
    return type("Changed", (Classifier,), methods)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (changed(on_validation_epoch_end=lambda self: None), "defines on_validation_epoch_end"),
        (changed(optimizer_step=lambda self: None), "defines optimizer_step"),
        (changed(training_step=lambda self, batch: self.net(batch[0]).mean() * self.current_epoch), "current_epoch"),
        (changed(training_step=lambda self, batch, index: self.net(batch[0]).mean() * (index % 2)), "batch_idx"),
        (changed(validation_step=lambda self, batch: self.log("n", 1.0, reduce_fx="max")), "reduce_fx"),
        (changed(automatic_optimization=False), "automatic_optimization"),
    ],
)
def test_what_needs_a_trainer_is_refused_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        hfta.tune(build, sweep_of({}), Rows())


def tiny_bert():
    torch.manual_seed(1)
    sizes = {"vocab_size": 20, "dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 24, "max_position_embeddings": 12}
    config = transformers.DistilBertConfig(**sizes, dropout=0, attention_dropout=0, seq_classif_dropout=0)
    return transformers.DistilBertForSequenceClassification(config)


def collate(texts):
    ids = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True)
    return transformers.BatchEncoding({"input_ids": ids, "labels": ids[:, 0] % 2, "attention_mask": (ids > 0).long()})


def test_adapters_of_swept_ranks_on_one_frozen_base(tmp_path):
    draws = torch.Generator().manual_seed(2)
    texts = [torch.randint(1, 20, (2 + row % 7,), generator=draws) for row in range(24)]
    pair = DataLoader(texts[:16], 4, collate_fn=collate), DataLoader(texts[16:], 5, collate_fn=collate)
    base = tiny_bert().requires_grad_(False)

    def adapted(rank: int, alpha: float):
        own = copy.deepcopy(base, {id(one): one for one in base.parameters()})
        lora = peft.LoraConfig(task_type="SEQ_CLS", r=rank, lora_alpha=alpha, target_modules=["q_lin", "v_lin"])
        return peft.get_peft_model(own, lora)

    sweep = sweep_of({"rank": [1, 4], "alpha": [2.0, 8.0], "lr": 0.01}, metric="val_accuracy", **RUNGS)
    result = kill_and_go_on(partial(hfta.tune, adapted, sweep, pair[0], validation=pair[1], device="cpu"), epoch=1)

    def alone(params):
        def adam(model):
            return [optim.Adam([one for one in model.parameters() if one.requires_grad], 0.01)], []

        def build():
            return adapted(params["rank"], params["alpha"])

        return plain_loop(build, adam, EPOCHS, lambda: pair, lambda model, batch: model(**batch).loss)

    check(result, alone)
    result.model.save_pretrained(tmp_path / "adapter")
    loaded, batch = peft.PeftModel.from_pretrained(tiny_bert(), tmp_path / "adapter").eval(), next(iter(pair[1]))
    torch.testing.assert_close(loaded(**batch).logits, result.model(**batch).logits)
    torch.testing.assert_close(base.state_dict(), tiny_bert().state_dict(), rtol=0, atol=0)
