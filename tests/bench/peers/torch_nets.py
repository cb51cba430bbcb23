"""KIND DATA STEPS WINDOWS LENGTH BURN_IN: trains one of the example nets, without validation or averaging.
Prints the mean objective of all the rows."""

import itertools
import math
import sys
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

TILE, NEGATIVES = 32, 16
Module: Any = nn.Module


def mlp(*widths: int) -> Any:
    layers = [part for a, b in itertools.pairwise(widths) for part in (nn.Linear(a, b), nn.LeakyReLU())]
    return nn.Sequential(*layers[:-1])


class Wavenet(Module):  # type: ignore[misc]
    def __init__(self, size: int, kernels: list[int], dilations: list[int], channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(size + 1, size, bias=False)
        self.gates = nn.ModuleList(
            nn.Conv1d(size, 2 * channels, k, dilation=d) for k, d in zip(kernels, dilations, strict=True)
        )
        self.mixes = nn.ModuleList(nn.Conv1d(channels, 2 * size, 1) for _ in kernels)
        self.head = nn.Sequential(
            nn.ReLU(), nn.Linear(size, 4 * size), nn.ReLU(), nn.Linear(4 * size, size, bias=False)
        )

    def forward(self, x: Any) -> Any:
        h: Any = functional.avg_pool1d(functional.pad(self.project(x).mT, (9, 0)), 10, 1)
        skipped = torch.zeros_like(h)
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            a, b = gate(functional.pad(h, ((gate.kernel_size[0] - 1) * gate.dilation[0], 0))).chunk(2, 1)
            onward, skip = mix(a.tanh() * b.sigmoid()).chunk(2, 1)
            h, skipped = h + onward, skipped + skip
        return self.head(skipped.mT)


class Spikes(Module):  # type: ignore[misc]
    def __init__(self, kind: str, data: Any) -> None:
        super().__init__()
        gap = np.diff(data["time"], prepend=0)
        self.gap = torch.tensor(gap / gap.mean(), dtype=torch.float32)
        self.rows = torch.tensor(
            (data["mark"] - data["mark"].mean(0)) / data["mark"].std(0), dtype=torch.float32
        )
        size, widths = (8, [64, 32]) if kind == "small" else (10, [128, 128, 64])
        self.kind = kind
        self.encoder, self.rate = mlp(self.rows.shape[1], *widths, size), nn.Linear(size, size, bias=False)
        self.bias = nn.Parameter(torch.zeros(()))
        if kind == "gru":
            self.gru, self.history = nn.GRU(size + 1, 32, batch_first=True), nn.Linear(32, size)
        else:
            self.history = Wavenet(size, [4, 4, 4], [1, 4, 16], 16)

    def forward(self, at: Any, burn_in: int) -> Any:
        """The mean objective of the windows' positions after their burn-in, in whole tiles."""
        z, gap = self.encoder(self.rows[at]), self.gap[at]
        x = torch.cat([z, gap.log()[..., None]], 2)
        context = self.history(self.gru(x)[0] if self.kind == "gru" else x)
        count = (at.shape[1] - burn_in) // TILE * TILE
        query = self.rate(context[:, -count - 1 : -1]).reshape(-1, TILE, z.shape[2])
        z, gap = z[:, -count:].reshape(query.shape), gap[:, -count:].reshape(-1, TILE)
        others = z.flatten(0, 1)[torch.randint(gap.numel(), (len(z), NEGATIVES))]
        own, rest = (query * z).sum(2) + self.bias, query @ others.mT + self.bias
        if self.kind == "gru":
            return (own - 20 * gap * rest.exp().mean(2)).mean()
        scores = torch.cat([(own + z.square().sum(2))[..., None], rest + others.square().sum(2)[:, None]], 2)
        return scores.log_softmax(2)[..., 0].mean()


class Autoencoder(Module):  # type: ignore[misc]
    def __init__(self, data: Any) -> None:
        super().__init__()
        self.rows = torch.tensor(data["Y"], dtype=torch.float32)
        self.encoder, self.decoder = mlp(self.rows.shape[1], 64, 64, 4), mlp(2, 64, 64, self.rows.shape[1])
        self.log_noise = nn.Parameter(torch.tensor(-1.0))

    def forward(self, at: Any, _: int) -> Any:
        y = self.rows[at.flatten()]
        mean, width = self.encoder(y).chunk(2, 1)
        sd = functional.softplus(width)
        miss = (y - self.decoder(mean + sd * torch.randn_like(sd))) / self.log_noise.exp()
        fit = -(miss.square() / 2 + self.log_noise + math.log(2 * math.pi) / 2).sum(1)
        return (fit - ((mean.square() + sd.square() - 1) / 2 - sd.log()).sum(1)).mean()


def main() -> None:
    torch.manual_seed(0)
    kind, data = sys.argv[1], dict(np.load(sys.argv[2]))
    steps, windows, length, burn_in = map(int, sys.argv[3:])
    model = Autoencoder(data) if kind == "vae" else Spikes(kind, data)
    adam = torch.optim.Adam(model.parameters(), 3e-3, (0.9, 0.99), fused=True)
    rows, span = len(model.rows), torch.arange(burn_in + length)
    for step in range(steps):
        adam.param_groups[0]["lr"] = 3e-3 * min(1, (step + 1) / 50)
        adam.zero_grad()
        (-model(torch.randint(rows - len(span) + 1, (windows, 1)) + span, burn_in)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        adam.step()
    with torch.no_grad():
        print(float(model(torch.arange(rows)[None], 1)))


if __name__ == "__main__":
    main()
