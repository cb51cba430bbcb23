"""CHECKOUT COUNTS STEPS: trains mgplvm's Bayesian GPFA as its tutorial does, and prints seconds a step."""

import importlib
import sys
import time

import numpy as np
import torch


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    mgp = importlib.import_module("mgplvm")
    counts = np.load(sys.argv[2])["Y"][None].astype(float)
    _, neurons, bins = counts.shape
    space = mgp.manifolds.Euclid(bins, 10)
    posterior = mgp.rdist.GP_circ(space, bins, 1, torch.arange(bins)[None, None], _scale=1, ell=8)
    parts = posterior, mgp.lpriors.Null(space), mgp.likelihoods.NegativeBinomial(neurons, Y=counts)
    model = mgp.models.Lvgplvm(
        neurons, bins, 10, 1, *parts, Y=counts, learn_scale=False, ard=True, rel_scale=2
    )
    stamps: list[float] = []
    settings = mgp.crossval.training_params(
        max_steps=int(sys.argv[3]),
        n_mc=5,
        lrate=0.075,
        callback=lambda *_: stamps.append(time.perf_counter()),
        print_every=np.nan,
    )
    mgp.crossval.train_model(model, torch.tensor(counts), settings)
    print(np.median(np.diff(stamps)))


if __name__ == "__main__":
    main()
