"""A sweep that version 0.1.0 stored is still known by its code, however we now record that."""

import json
import sqlite3
from contextlib import closing

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import hfta


class Rewritten(nn.Module):
    """Each of its parts is recorded, or drawn, through other calls than its own."""

    def __init__(self):
        super().__init__()
        self.q = nn.Linear(8, 8)
        self.r = nn.LSTM(8, 8, 2, dropout=0.2, batch_first=True)
        self.h = nn.Linear(8, 3)
        self.n = nn.BatchNorm1d(8, momentum=None)

    def forward(self, x):
        q = self.q(x)
        mixed = F.scaled_dot_product_attention(q, q, x, x[:, None, :, 0] > -1, 0.1 * self.training)
        last = self.n(self.r(mixed)[0][:, -1])
        return self.h(last + 0.3 * torch.randn_like(last))


def test_its_fingerprint_still_matches():
    data = torch.randn(60, 4, 8), torch.randint(3, (60,))
    sweep = {"name": "a", "method": "grid", "parameters": {"lr": [0.01, 0.02, 0.03], "epochs": 2, "batch_size": 16}}

    def go_on_from(fingerprint):
        with closing(sqlite3.connect("hfta-tune.db")) as database, database:
            (settings,) = database.execute("SELECT settings FROM sweeps").fetchone()
            start = settings.index('"fingerprint":') + len('"fingerprint":')
            end = json.JSONDecoder().raw_decode(settings, start)[1]
            database.execute("UPDATE sweeps SET settings = ?", [f'{settings[:start]}"{fingerprint}"{settings[end:]}'])
        return hfta.tune(Rewritten, sweep, data)

    first = hfta.tune(Rewritten, sweep, data)
    assert go_on_from("0:926fe7147aa59519").curves == first.curves
    with pytest.raises(ValueError, match="is not as it was"):
        go_on_from("0:0123456789abcdef")
