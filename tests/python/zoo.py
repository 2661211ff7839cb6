"""Models as people write them, with no thought of fusion. They are tiny."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

TOKENS, LENGTH, CLASSES = 11, 5, 3


class Mlp(nn.Module):
    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        self.fc1, self.drop, self.fc2 = nn.Linear(6, 9), nn.Dropout(dropout), nn.Linear(9, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.drop(F.relu(self.fc1(x.view(x.size(0), -1)))))


class LeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2, self.fc = nn.Conv2d(2, 3, 3, padding=1), nn.Conv2d(3, 4, 3), nn.Linear(16, CLASSES)
        for layer in self.conv1, self.conv2:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.orthogonal_(self.fc.weight)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.conv2(F.max_pool2d(F.relu(self.conv1(x)), 2)))
        return F.log_softmax(self.fc(torch.flatten(x, 1)), dim=1)


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.BatchNorm2d(4))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 4, 1), nn.Hardsigmoid())
        self.fc = nn.Linear(4, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        out = self.block(x) * self.gate(x)
        out += x
        return self.fc(out.relu_().mean((2, 3)))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding="same"), nn.GroupNorm(2, outputs), nn.SiLU())

        self.down1, self.down2, self.bottom = block(2, 4), block(4, 4), block(4, 6)
        self.grow, self.up2, self.up1 = nn.ConvTranspose2d(6, 4, 2, stride=2), block(8, 4), block(8, 4)
        self.head = nn.Conv2d(4, CLASSES, 1)

    def forward(self, x: Tensor) -> Tensor:
        a = self.down1(x)
        b = self.down2(F.max_pool2d(a, 2))
        x = self.up2(torch.cat([self.grow(self.bottom(F.avg_pool2d(b, 2))), b], dim=1))
        return self.head(self.up1(torch.cat([F.interpolate(x, scale_factor=2, mode="bilinear"), a], dim=1)))


class Vae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(6, 7), nn.Tanh(), nn.Linear(7, 4))
        self.decoder = nn.Sequential(nn.Linear(2, 7), nn.ELU(), nn.Linear(7, 6))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.encoder(x).chunk(2, dim=-1)
        return self.decoder(mean + torch.randn_like(mean) * torch.exp(0.5 * log_variance)), mean, log_variance


def vae_loss(output: tuple[Tensor, Tensor, Tensor], x: Tensor, beta: float = 1.0) -> Tensor:
    rebuilt, mean, log_variance = output
    return F.mse_loss(rebuilt, x) - beta * 0.5 * torch.mean(1 + log_variance - mean.pow(2) - log_variance.exp())


class Recurrent(nn.Module):
    def __init__(self, cell: str) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, 4, padding_idx=0)
        self.rnn = getattr(nn, cell)(4, 3, num_layers=2, batch_first=True, bidirectional=cell == "LSTM")
        self.fc = nn.Linear(6 if cell == "LSTM" else 3, CLASSES)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.rnn(self.embedding(tokens))
        return self.fc(states[:, -1])


class CellLoop(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell, self.fc = nn.LSTMCell(2, 4), nn.Linear(12, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        state, outputs = None, x.new_zeros(len(x), 3, 4)
        for time in range(3):
            state = self.cell(x[:, 2 * time : 2 * time + 2], state)
            outputs[:, time] = state[0]
        return self.fc(outputs.flatten(1))


class Encoder(nn.Module):
    positions: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.fc = nn.Embedding(TOKENS, 8), nn.Linear(8, CLASSES)
        self.register_buffer("positions", torch.sin(torch.arange(16)[:, None] / torch.arange(1, 9)))
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, batch_first=True), 2)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens) * math.sqrt(8) + self.positions[: tokens.size(1)]
        return self.fc(self.encoder(x, src_key_padding_mask=tokens == 0)[:, 0])


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.fc = nn.Embedding(TOKENS, 4), nn.Linear(4, TOKENS)
        self.transformer = nn.Transformer(4, 2, 1, 1, 6, dropout=0.0, batch_first=True)

    def forward(self, source: Tensor, so_far: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(so_far.size(1))
        return self.fc(self.transformer(self.embedding(source), self.embedding(so_far), tgt_mask=mask))


class Gpt(nn.Module):
    class Block(nn.Module):
        mask: Tensor

        def __init__(self, by_hand: bool) -> None:
            super().__init__()
            self.by_hand, self.norm1, self.norm2 = by_hand, nn.LayerNorm(8), nn.RMSNorm(8)
            self.qkv, self.proj = nn.Linear(8, 24), nn.Linear(8, 8)
            self.mlp = nn.Sequential(nn.Linear(8, 12), nn.GELU("tanh"), nn.Linear(12, 8), nn.Dropout(0.1))
            self.register_buffer("mask", torch.tril(torch.ones(9, 9)).view(1, 1, 9, 9))

        def forward(self, x: Tensor) -> Tensor:
            B, T, C = x.size()
            q, k, v = (part.view(B, T, 2, C // 2).transpose(1, 2) for part in self.qkv(self.norm1(x)).split(C, dim=2))
            if self.by_hand:
                scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
                y = F.softmax(scores.masked_fill(self.mask[:, :, :T, :T] == 0, float("-inf")), dim=-1) @ v
            else:
                y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.proj(y.transpose(1, 2).contiguous().view(B, T, C))
            return x + self.mlp(self.norm2(x))

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(TOKENS, 8), nn.Embedding(9, 8)
        self.blocks, self.head = nn.Sequential(Gpt.Block(True), Gpt.Block(False)), nn.Linear(8, TOKENS, bias=False)
        self.tokens.weight = self.head.weight

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.blocks(self.tokens(tokens) + self.places(torch.arange(tokens.size(1)))))


def token_loss(scores: Tensor, tokens: Tensor) -> Tensor:
    return F.cross_entropy(scores.view(-1, scores.size(-1)), tokens.view(-1))


class Vit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.norm, self.head = nn.Conv2d(2, 6, 4, stride=4), nn.LayerNorm(6), nn.Linear(6, CLASSES)
        self.cls, self.places = nn.Parameter(torch.zeros(1, 1, 6)), nn.Parameter(torch.randn(1, 5, 6) * 0.2)
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)
        self.mlp = nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 8), nn.GELU(), nn.Linear(8, 6))

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat((self.cls.expand(x.shape[0], -1, -1), x), dim=1) + self.places
        normed = self.norm(x)
        x = x + self.attention(normed, normed, normed)[0]
        return self.head((x + self.mlp(x))[:, 0])


class Lora(nn.Module):
    def __init__(self, base: nn.Linear, alpha: float) -> None:
        super().__init__()
        self.base, self.scale = base.requires_grad_(False), alpha / 2
        self.a = nn.Parameter(torch.randn(2, base.in_features))
        self.b = nn.Parameter(torch.zeros(base.out_features, 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + (x @ self.a.T @ self.b.T) * self.scale


class TwoTowers(nn.Module):
    """Takes a dict and a tensor, and gives a dict. One layer is frozen, and one is never used."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.numbers = nn.EmbeddingBag(TOKENS, 4), nn.Linear(6, 4).requires_grad_(False)
        self.join, self.amount, self.spare = nn.Bilinear(4, 4, CLASSES), nn.Linear(4, 1), nn.Linear(2, 2)

    def forward(self, text: dict[str, Tensor], x: Tensor) -> dict[str, Tensor]:
        a, b = F.normalize(self.words(text["tokens"])) * text["weight"][:, None], self.numbers(x)
        return {"scores": self.join(a, b), "amount": self.amount(a - b).squeeze(-1)}


def two_losses(output: dict[str, Tensor], target: dict[str, Tensor], gamma: float = 2.0) -> Tensor:
    errors = F.cross_entropy(output["scores"], target["label"], reduction="none")
    return ((1 - torch.exp(-errors)) ** gamma * errors).mean() + F.huber_loss(output["amount"], target["amount"])


class Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router, self.experts = nn.Linear(6, 4), nn.ModuleList(nn.Linear(6, CLASSES) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        top, chosen = self.router(x).topk(2, dim=-1)
        gates = torch.zeros(len(x), 4).scatter(1, chosen, top.softmax(-1))
        return torch.einsum("be,bec->bc", gates, torch.stack([expert(x) for expert in self.experts], 1))


class Centred(nn.Module):
    """Replaces one buffer, and changes another in place."""

    count: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(6, 5), nn.Linear(5, CLASSES)
        self.spread: Tensor
        self.register_buffer("spread", torch.ones(5))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, x: Tensor) -> Tensor:
        x = self.fc1(x) / self.spread
        if self.training:
            self.spread = 0.8 * self.spread + 0.2 * x.detach().std(0)
            self.count += 1
        return self.fc2(x) * (1 + 1 / (self.count + 1))


class Normed(nn.Sequential):
    def __init__(self) -> None:
        norms: Any = nn.utils.parametrizations
        first, second = norms.weight_norm(nn.Conv1d(2, 3, 2, dilation=2)), norms.spectral_norm(nn.Linear(3, CLASSES))
        super().__init__(nn.Unflatten(1, (2, 3)), first, nn.PReLU(3), nn.Flatten(), second)


class Checkpointed(Mlp):
    def forward(self, x: Tensor) -> Tensor:
        return checkpoint(super().forward, x, use_reentrant=False)


def table(rows: int) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, 6), torch.randint(CLASSES, (rows,))


def images(rows: int) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, 2, 8, 8), torch.randint(CLASSES, (rows,))


def words(rows: int) -> Tensor:
    """The first is never padding."""
    return torch.cat([torch.randint(1, TOKENS, (rows, 1)), torch.randint(TOKENS, (rows, LENGTH - 1))], 1)


def sentences(rows: int) -> tuple[Tensor, Tensor]:
    return words(rows), torch.randint(CLASSES, (rows,))
