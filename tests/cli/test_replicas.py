"""Every shipped model simulates, and draws from each rule's posterior have the moments of its fit."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import MODELS, ROOT, Array, Fit, error_of, fit, predict, run, simulate, write_arrays, write_model
from numpy.testing import assert_allclose
from rule_examples import EXAMPLES

ROWS = 24
LONG = {"N", "Obs", "Bin", "Event", "Point", "Spike", "Sample"}


def assert_moments(fitted: Fit, drawn: dict[str, Array], draws: int) -> int:
    """Returns how many of the fit's posteriors were compared."""
    compared = 0
    for name in drawn:
        if f"{name}.sd" in fitted.values:
            sd = fitted[f"{name}.sd"]
            assert (np.abs(drawn[name].mean(0) - fitted[name]) <= 5 * sd / draws**0.5 + 1e-6).all(), name
            assert_allclose(drawn[name].std(0), sd, rtol=0.25, atol=1e-6, err_msg=name)
        elif f"{name}.prob" in fitted.values:
            probability = fitted[f"{name}.prob"]
            shares = (drawn[name][..., None] == np.arange(probability.shape[-1])).mean(0)
            assert_allclose(shares, probability, atol=2.5 / draws**0.5, err_msg=name)
        else:
            continue
        compared += 1
    return compared


def made_up_data(text: str) -> tuple[dict[str, Any], dict[str, int]]:
    """Arrays for each `data` line, and the sizes of their dimensions."""
    random = np.random.default_rng(0)
    arrays: dict[str, Any] = {}
    sizes: dict[str, int] = {}
    for name, dims, kind in re.findall(r"^data (\w+)\[(.*)\]: (\w+)", text, re.MULTILINE):
        shape = [sizes.setdefault(dim, ROWS if dim in LONG else 5) for dim in dims.split(", ")]
        smooth = np.sin(np.arange(np.prod(shape)).reshape(shape) / 3) + random.normal(0, 0.4, shape)
        kinds = {"real": smooth, "positive": np.exp(smooth), "count": random.poisson(np.exp(1 + smooth))}
        arrays[name] = kinds.get(kind, random.integers(0, 2, shape))
        if kind[0].isupper() and f"observe {name}[" in text:  # no covariate gives these levels
            sizes.setdefault(kind, 2)
    if "time" in arrays:
        arrays["time"] = np.arange(1.0, len(arrays["time"]) + 1)
    return arrays, sizes


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.tacit")), ids=lambda path: path.stem)
def test_a_shipped_model_simulates_from_its_prior_and_from_a_fit(path: Path) -> None:
    text = path.read_text()
    arrays, sizes = made_up_data(text)
    observed = re.findall(r"^observe (\w+)", text, re.MULTILINE)
    settings: dict[str, Any] = dict(sizes)
    sizes |= {name: int(size) for name, size in re.findall(r"^dim (\w+) = (\d+)", text, re.MULTILINE)}
    for name, dims, kind in re.findall(r"^param (\w+)(?:\[(.*?)\])?: (\w+)", text, re.MULTILINE):
        shape = [sizes.get(dim, 2) for dim in dims.split(", ")]
        values = {"simplex": np.full(shape, 1 / shape[-1]), "covariance": np.eye(shape[-1])}
        settings[name] = np.broadcast_to(values.get(kind, 1), shape) if dims else 1
    covariates = {name: array for name, array in arrays.items() if name not in observed}
    data = [write_arrays(**covariates)] if covariates else []
    fitted = fit(path, write_arrays(**arrays), "--steps", 2, "--restarts", 1)
    prior = simulate(path, *data, **settings)
    is_slow = "sampled, " in fitted.info["plan"]  # its inference would go on from so short a fit
    for flags in [[]] if is_slow else [[], ["--posterior"]]:
        drawn = simulate(fitted.path, *flags)
        assert {name: drawn[name].shape for name in observed} == {
            name: prior[name].shape for name in observed
        }
        sets = [each[name] for name in observed for each in (drawn, prior)]
        assert all((cells != "" if cells.dtype.kind == "U" else np.isfinite(cells)).any() for cells in sets)


@pytest.mark.parametrize("rule", sorted(EXAMPLES))
def test_each_rule_draws_from_its_posterior(rule: str) -> None:
    path = ROOT / "tests/fits" / rule
    with np.load(path / "values.npz") as archive:
        values = dict(archive)
    # Draws are given the params, as the saved ones are, and the saved sds are not.
    given = {key.replace(".draws", ".sd"): array.std(0) for key, array in values.items() if ".draws" in key}
    fitted = Fit(path, {}, values | given)
    compared = assert_moments(fitted, simulate(path, "--posterior", "--draws", 1000), 1000)
    assert compared > 0 or not re.search(r"^latent \w+(\[.*\])? ~ (?!gp)", EXAMPLES[rule].model, re.MULTILINE)


def test_paths_of_a_chain_are_as_likely_as_enumeration_says() -> None:
    move, centre, y = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([0, 1.0]), np.array([0.2, 0.9, 0.4, 0.6])
    data = write_arrays(Y=y[:, None])
    fitted = fit(write_model(EXAMPLES["chain"].model), data, move=move, centre=centre[:, None], noise=0.7)
    paths = np.array(list(itertools.product([0, 1], repeat=4)))
    weights = move[np.c_[np.zeros(16, int), paths[:, :-1]], paths].prod(1)
    weights *= np.exp(-0.5 * (((y - centre[paths]) / 0.7) ** 2).sum(1))
    drawn = simulate(fitted.path, "--posterior", "--draws", 8000)["z"]
    assert_allclose(
        np.bincount(drawn @ [8, 4, 2, 1], minlength=16) / 8000, weights / weights.sum(), atol=0.02
    )
    assert (simulate(fitted.path, "--posterior", "--draws", 8000, "--seed", 5)["z"] != drawn).any()


def test_sites_under_a_latent_scale_are_drawn_jointly() -> None:
    model = write_model(
        "dim N\ndata t[N]: real\ndata c[N]: count\nlatent size ~ gamma(3, 3)\nlatent level ~ normal(1, 1)\n"
        "latent f ~ gp(rbf(size, 2), mean=level)\nobserve c[n] ~ poisson(exp(f(t[n])))\n"
        "output curve[n in N] = f(t[n])\noutput step[n in N] = f(t[n] + 0.3) - f(t[n])\n"
    )
    fitted = fit(model, write_arrays(**EXAMPLES["sites"].data(12)))
    assert "quadrature" in fitted.info["plan"]
    assert assert_moments(fitted, simulate(fitted.path, "--posterior", "--draws", 1000), 1000) == 4


def test_functions_are_drawn_given_the_clusters_that_pick_them() -> None:
    model = write_model(
        "dim N, T\ndim K = 2\ndata t[T]: real\ndata Y[N, T]: real\nlatent z[N] ~ categorical([0.5, 0.5])\n"
        "latent h[K] ~ gp(rbf(4, 2))\nobserve Y[n, i] ~ normal(h[z[n]](t[i]), 0.5)\n"
        "output own[n in N, i in T] = h[z[n]](t[i])\n"
    )
    y = np.outer([2, 2, 2, -2, -2], [1, 0.8, 0.5]) + np.random.default_rng(0).normal(0, 0.5, (5, 3))
    fitted = fit(model, write_arrays(t=np.arange(3.0), Y=y))
    assert assert_moments(fitted, simulate(fitted.path, "--posterior", "--draws", 200), 200) == 2


@pytest.mark.parametrize("method", ["", "infer f by inducing(16)\n"])
def test_a_function_is_drawn_beside_a_sampled_one_that_sets_the_noise(method: str) -> None:
    model = write_model(
        "dim N\ndata t[N]: real\ndata y[N]: real\nlatent f ~ gp(rbf())\n"
        "latent s ~ gp(rbf(0.1, 3), mean=-1)\nobserve y[n] ~ normal(f(t[n]), exp(s(t[n])))\n"
        "output curve[n in N] = f(t[n])\n" + method
    )
    fitted = fit(model, write_arrays(**EXAMPLES["gaussian"].data(20)))
    assert assert_moments(fitted, simulate(fitted.path, "--posterior", "--draws", 400), 400) == 1
    plan = predict(fitted, write_arrays(t=[1.0])).info["plan"]
    assert ("through" in plan) == ("through" in fitted.info["plan"])


def test_a_latent_that_cannot_be_drawn_is_named_with_the_cause() -> None:
    model = write_model(
        "dim N\ndata y[N]: real\nlatent f ~ gp(rbf(1, 1))\nfactor pull = -0.2 * f(0) * f(1)\n"
        "observe y[n] ~ normal(f(n), 1)\n"
    )
    fitted = fit(model, write_arrays(y=[1.0, 2.0]))
    assert "`pull` is not written as a sum of squares" in error_of(
        "simulate", fitted.path, "--posterior", "-o", "a.npz"
    )
    run("simulate", fitted.path, "-o", "a.npz")
