"""KIND DATA STEPS WINDOWS LENGTH BURN_IN: as torch_nets.py, with each step compiled whole."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

TILE, NEGATIVES, SMOOTHING, SOURCES = 32, 16, 10, 20


class Layers:
    """Holds weights by name, and draws one when it is first asked for."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self.weights, self.random = weights, np.random.default_rng(0)

    def weight(self, name: str, *shape: int) -> Any:
        if name not in self.weights:
            scale = np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0
            self.weights[name] = np.asarray(self.random.normal(0, scale, shape), dtype=np.float32)
        return self.weights[name]

    def dense(self, name: str, x: Any, width: int) -> Any:
        return x @ self.weight(name, x.shape[-1], width) + self.weight(f"{name} bias", width)

    def mlp(self, name: str, x: Any, *widths: int) -> Any:
        for depth, width in enumerate(widths):
            x = self.dense(f"{name} {depth}", jax.nn.leaky_relu(x) if depth else x, width)
        return x

    def wavenet(self, x: Any, size: int) -> Any:
        h, skipped = sum(lags(self.dense("project", x, size), SMOOTHING, 1)) / SMOOTHING, 0
        for dilation in (1, 4, 16):
            gates = self.dense(f"gates {dilation}", jnp.concatenate(lags(h, 4, dilation), -1), 32)
            active = jnp.tanh(gates[..., :16]) * jax.nn.sigmoid(gates[..., 16:])
            onward, skip = jnp.split(self.dense(f"mix {dilation}", active, 2 * size), 2, -1)
            h, skipped = h + onward, skipped + skip
        return self.dense("out", jax.nn.relu(self.dense("head", jax.nn.relu(skipped), 4 * size)), size)

    def gru(self, x: Any, width: int) -> Any:
        inner, bias = self.weight("state", width, 3 * width), self.weight("state bias", 3 * width)

        def step(h: Any, drive: Any) -> Any:
            given, held = jnp.split(drive, 3, -1), jnp.split(h @ inner + bias, 3, -1)
            reset, update = (jax.nn.sigmoid(given[i] + held[i]) for i in range(2))
            new = jnp.tanh(given[2] + reset * held[2])
            return (new + update * (h - new),) * 2

        drives = self.dense("drive", x, 3 * width).swapaxes(0, 1)
        return jax.lax.scan(step, jnp.zeros((len(x), width)), drives)[1].swapaxes(0, 1)


def lags(x: Any, taps: int, dilation: int) -> list[Any]:
    """Shifted copies for one matrix product, which XLA runs faster than a dilated convolution."""
    padded = jnp.pad(x, ((0, 0), ((taps - 1) * dilation, 0), (0, 0)))
    return [padded[:, k * dilation : k * dilation + x.shape[1]] for k in range(taps)]


def spike_objective(layers: Layers, kind: str, rows: Any, burn_in: int, key: Any) -> Any:
    """The last column is the gap before each event."""
    size, widths = (8, (64, 32)) if kind == "small" else (10, (128, 128, 64))
    z, gap = layers.mlp("encoder", rows[..., :-1], *widths, size), rows[..., -1]
    x = jnp.concatenate([z, jnp.log(gap)[..., None]], 2)
    context = layers.dense("read", layers.gru(x, 32), size) if kind == "gru" else layers.wavenet(x, size)
    count = (rows.shape[1] - burn_in) // TILE * TILE
    query = (context[:, -count - 1 : -1] @ layers.weight("rate", size, size)).reshape(-1, TILE, size)
    z, gap = z[:, -count:].reshape(query.shape), gap[:, -count:].reshape(-1, TILE)
    others = z.reshape(-1, size)[jax.random.randint(key, (len(z), NEGATIVES), 0, gap.size)]
    own, rest = (query * z).sum(2), query @ others.mT
    if kind == "gru":
        bias = layers.weight("rate bias", 1)
        return (own + bias - SOURCES * gap * jnp.exp(rest + bias).mean(2)).mean()
    scores = jnp.concatenate([(own + (z**2).sum(2))[..., None], rest + (others**2).sum(2)[:, None]], 2)
    return jax.nn.log_softmax(scores)[..., 0].mean()


def autoencoder_objective(layers: Layers, y: Any, key: Any) -> Any:
    mean, width = jnp.split(layers.mlp("encoder", y, 64, 64, 4), 2, 1)
    sd, log_noise = jax.nn.softplus(width), layers.weight("noise", 1) - 1
    guess = layers.mlp("decoder", mean + sd * jax.random.normal(key, sd.shape), 64, 64, y.shape[1])
    fit = jax.scipy.stats.norm.logpdf(y, guess, jnp.exp(log_noise)).sum(1)
    return (fit - ((mean**2 + sd**2 - 1) / 2 - jnp.log(sd)).sum(1)).mean()


def read_rows(kind: str, data: Any) -> Any:
    if kind == "vae":
        return jnp.asarray(data["Y"])
    gap, mark = np.diff(data["time"], prepend=0), data["mark"]
    return jnp.asarray(np.column_stack([(mark - mark.mean(0)) / mark.std(0), gap / gap.mean()]))


def main() -> None:
    kind, rows = sys.argv[1], read_rows(sys.argv[1], np.load(sys.argv[2]))
    steps, windows, length, burn_in = map(int, sys.argv[3:])

    def objective(weights: Any, batch: Any, key: Any, skipped: int = 1) -> Any:
        if kind == "vae":
            return autoencoder_objective(Layers(weights), batch.reshape(-1, batch.shape[2]), key)
        return spike_objective(Layers(weights), kind, batch, skipped, key)

    def step(number: Any, weights: Any, state: Any, rows: Any) -> Any:
        key, other = jax.random.split(jax.random.key(number))
        span = np.arange(burn_in + length)
        batch = rows[jax.random.randint(other, (windows, 1), 0, len(rows) - len(span) + 1) + span]
        change, state = adam.update(
            jax.grad(lambda own: -objective(own, batch, key, burn_in))(weights), state
        )
        return optax.apply_updates(weights, change), state

    weights: dict[str, Any] = {}
    jax.eval_shape(lambda batch, key: objective(weights, batch, key), rows[None], jax.random.key(0))
    rate = optax.linear_schedule(3e-3 / 50, 3e-3, 49)
    adam = optax.chain(optax.clip_by_global_norm(1), optax.adam(rate, b2=0.99))
    compiled, state = jax.jit(step), jax.jit(adam.init)(weights)
    for number in range(steps):
        weights, state = compiled(number, weights, state, rows)
    print(float(jax.jit(objective)(weights, rows[None], jax.random.key(steps))))


if __name__ == "__main__":
    main()
