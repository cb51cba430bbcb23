"""CHECKOUT SPIKES STEPS: trains the authors' C3PO at full size on 4 windows of 2,000 events, and prints the
seconds to its first step and for each step after that."""

import importlib
import sys
import time
from typing import Any

import jax
import numpy as np


def main() -> None:
    began = time.perf_counter()
    sys.path.insert(0, f"{sys.argv[1]}/src")
    c3po, optax = importlib.import_module("c3po.model.model"), importlib.import_module("optax")
    spikes = np.load(sys.argv[2])
    marks, gaps = spikes["mark"][1:8001].reshape(4, 2000, -1), np.diff(spikes["time"])[:8000].reshape(4, 2000)
    context = {
        "context_model": "wavenet",
        "layer_dilations": [1, 2, 4, 8, 16] * 2,
        "layer_kernel_size": [10, 20, 64, 64, 128] * 2,
        "expanded_dim": 32,
        "smoothing": 10,
    }
    encoder = {"encoder_model": "simple", "widths": [128, 128, 64]}
    model = c3po.C3PO(
        encoder, context, {"rate_model": "bilinear"}, "poisson", 10, 10, 128, return_embeddings_in_call=True
    )
    key, adam = jax.random.PRNGKey(0), optax.adam(1e-3)
    weights = model.init(key, marks, gaps, key)

    def loss(weights: Any, key: Any) -> Any:
        true, others, embedded, _, negatives = model.apply(weights, marks, gaps, key)
        return model.contrastive_loss(true, others, gaps, embedded[:, 1:], negatives)

    def step(weights: Any, state: Any, key: Any) -> Any:
        change, state = adam.update(jax.grad(loss)(weights, key), state)
        return optax.apply_updates(weights, change), state

    compiled, state, stamps = jax.jit(step), adam.init(weights), []
    for own in jax.random.split(key, int(sys.argv[3])):
        weights, state = jax.block_until_ready(compiled(weights, state, own))
        stamps.append(time.perf_counter())
    print(stamps[0] - began, np.median(np.diff(stamps)))


if __name__ == "__main__":
    main()
