"""Discrete params by hard assignment, against Lloyd's algorithm in numpy and against enumeration."""

import itertools
from typing import Any

import numpy as np
import pytest
from harness import Array, Fit, fit, predict, score, write_arrays, write_model
from scipy.stats import norm, poisson

HEAD = "dim Point, Feature\ndim K = 3\nparam cluster[Point]: K\n"
ROWS = HEAD + "data x[Point, Feature]: real\nparam center[K, Feature]: real\n"


def blobs(count: int, features: int, clusters: int = 3, apart: float = 3) -> Array:
    random = np.random.default_rng(count + features)
    centers = apart * random.normal(size=(clusters, features))
    return np.asarray(centers[random.integers(clusters, size=count)] + random.normal(size=(count, features)))


def distances(x: Array, centers: Array) -> Array:
    return np.asarray(np.nansum((x[:, None] - centers) ** 2, axis=2))


def lloyd(x: Array, centers: Array) -> list[float]:
    """The inertia after each assignment."""
    inertias, before = [], None
    while True:
        table = distances(x, centers)
        labels = table.argmin(1)
        inertias.append(float(table.min(1).sum()))
        if before is not None and (labels == before).all():
            return inertias
        centers, before = np.array([x[labels == k].mean(0) for k in range(len(centers))]), labels


def assert_fixed_point(x: Array, fitted: Fit, tolerance: float = 1e-9) -> None:
    centers, labels = fitted["center"], fitted["cluster"]
    np.testing.assert_array_equal(labels, distances(x, centers).argmin(1))
    means = [np.nanmean(x[labels == k] - centers[k], axis=0) for k in range(len(centers))]
    np.testing.assert_allclose(means, 0, atol=tolerance)
    assert (np.diff(np.bincount(labels)) <= 0).all()
    assert (np.diff(fitted.trace) >= 0).all()
    assert fitted.trace[-1] == pytest.approx(fitted.objective)


@pytest.mark.parametrize(
    ("count", "features", "clusters"), [(9000, 3, 7), (500, 37, 18), (20, 50, 2), (99, 1, 5)]
)
def test_every_iteration_is_lloyds(count: int, features: int, clusters: int) -> None:
    stored = blobs(count, features, apart=0.5).astype(np.float32 if clusters % 2 else np.float64)
    x = stored.astype(np.float64)
    start = write_arrays(center=x[:clusters])
    fitted = fit("kmeans", write_arrays(x=stored), "--init", f"center={start}:center", K=clusters)
    want = np.array(lloyd(x, x[:clusters]))
    np.testing.assert_allclose(fitted.trace, -want / 2 - x.size * np.log(2 * np.pi) / 2, rtol=1e-11)
    assert fitted["inertia"] == pytest.approx(want[-1])
    assert fitted.info["iterations"] == len(want) - 1
    assert_fixed_point(x, fitted)


def test_the_best_of_all_partitions_is_found() -> None:
    x = blobs(8, 2, apart=1)
    splits = (np.array(labels) for labels in itertools.product(range(3), repeat=len(x)))
    best = min(sum(((x[s == k] - x[s == k].mean(0)) ** 2).sum() for k in set(s)) for s in splits)
    assert fit("kmeans", write_arrays(x=x))["inertia"] == pytest.approx(best)


@pytest.mark.parametrize(
    "text",
    [
        ROWS + "observe x[n, d] ~ normal(center[cluster[n], d], 2.5)",
        ROWS + "factor closeness[n in Point] = -sum((center[cluster[n]] - x[n])^2)",
        ROWS + "factor closeness[n in Point] = 2 * dot(x[n], center[cluster[n]]) - sum(center[cluster[n]]^2)",
        ROWS + "param noise: positive\nobserve x[n] ~ normal(center[cluster[n]], noise)",
        HEAD + "data y[Feature, Point]: real\nparam c[Feature, K]: real\noutput center = transpose(c)\n"
        "observe y[d, n] ~ normal(c[d, cluster[n]], 1)",
    ],
)
def test_a_reworded_model_gets_the_same_plan_and_clusters(text: str) -> None:
    x = blobs(300, 4)
    fitted = fit(write_model(text), write_arrays(x=x, y=x.T))
    assert "Lloyd" in fitted.info["plan"]
    assert_fixed_point(x, fitted)
    np.testing.assert_array_equal(fitted["cluster"], fit("kmeans", write_arrays(x=x))["cluster"])
    if "noise" in fitted.values:
        residuals = x - fitted["center"][fitted["cluster"]]
        assert fitted["noise"] == pytest.approx(residuals.std(), rel=1e-4)
        assert fitted.objective == pytest.approx(norm.logpdf(residuals, 0, fitted["noise"]).sum())


@pytest.mark.parametrize("offsets", [(1e6, 1e6), (0, 1e9)])
def test_points_far_from_zero_or_from_each_other_keep_their_digits(offsets: tuple[float, float]) -> None:
    x = blobs(600, 3) + np.repeat(offsets, 300)[:, None]
    x = x.astype(np.float32) if offsets[0] else x
    fitted = fit("kmeans", write_arrays(x=x), K=6)
    assert_fixed_point(x.astype(float), fitted, tolerance=1e-6)
    assert fitted.objective == pytest.approx(-fitted["inertia"] / 2 - x.size * np.log(2 * np.pi) / 2)


def test_empty_clusters_are_reseeded() -> None:
    x = blobs(200, 2) + 1e7
    fitted = fit("kmeans", write_arrays(x=x), "--init", "center=0", K=5)
    assert len(set(fitted["cluster"])) == 5
    assert_fixed_point(x, fitted, tolerance=1e-7)
    assert fitted.objective == pytest.approx(-fitted["inertia"] / 2 - x.size * np.log(2 * np.pi) / 2)


def test_too_few_distinct_points_are_warned_of() -> None:
    fitted = fit("kmeans", write_arrays(x=np.tile([[0.1, 0.7], [0.3, 0.2]], (10, 1))), K=4)
    assert fitted["inertia"] == pytest.approx(0)
    assert "2 of its 4 clusters empty" in fitted.info["warnings"][0]


def test_threads_change_no_bit_and_samples_lose_no_cluster() -> None:
    x = blobs(40_000, 5, clusters=8, apart=6)
    one, three = (fit("kmeans", write_arrays(x=x), "--threads", threads, K=8) for threads in (1, 3))
    np.testing.assert_array_equal(one["center"], three["center"])
    assert one["inertia"] < 1.01 * x.size
    assert_fixed_point(x, one, tolerance=1e-2)


def test_new_and_held_out_points_are_scored_at_their_nearest_centres() -> None:
    x = blobs(300, 3)
    fitted = fit("kmeans", write_arrays(x=x[:200]))
    table = distances(x[200:], fitted["center"])
    later = write_arrays(x=x[200:])
    predicted = predict(fitted, later)
    np.testing.assert_array_equal(predicted["cluster"], table.argmin(1))
    assert predicted["inertia"] == pytest.approx(table.min(1).sum())
    want = -table.min(1).sum() / 2 - 300 * np.log(2 * np.pi) / 2
    assert score(fitted, later) == pytest.approx(want)
    held = fit("kmeans", write_arrays(x=x), "--holdout", "Point=200:300")
    np.testing.assert_allclose(held["center"], fitted["center"])
    np.testing.assert_array_equal(held["cluster"][:200], fitted["cluster"])
    assert held["inertia"] == pytest.approx(fitted["inertia"])
    assert held.info["holdout"]["value"] == pytest.approx(want)


def test_given_assignments_are_the_start() -> None:
    x = blobs(90, 2, apart=0)
    labels = np.arange(90) % 3
    fitted = fit("kmeans", write_arrays(x=x), "--init", f"cluster={write_arrays(z=labels)}:z")
    assert fitted["inertia"] == pytest.approx(
        lloyd(x, np.array([x[labels == k].mean(0) for k in range(3)]))[-1]
    )


def test_missing_cells_are_left_out_of_distances_and_means() -> None:
    x = blobs(300, 4)
    x[np.arange(0, 300, 5), np.arange(60) % 4] = np.nan
    assert_fixed_point(x, fit("kmeans", write_arrays(x=x)))


def test_an_empty_cluster_is_revived_under_any_likelihood() -> None:
    x = blobs(300, 4)
    x[0, 0] = np.nan
    start = write_arrays(center=np.vstack([x[1:3], np.full(4, 1e3)]))
    assert len(set(fit("kmeans", write_arrays(x=x), "--init", f"center={start}:center")["cluster"])) == 3


def test_any_likelihood_and_a_prior() -> None:
    random = np.random.default_rng(0)
    truth = random.choice(3, size=400, p=[0.6, 0.3, 0.1])
    counts = random.poisson(random.gamma(2, 5, size=(3, 8))[truth])
    model = write_model(
        "dim Cell, Gene\ndim K = 3\ndata y[Cell, Gene]: count\nparam rate[K, Gene]: positive\n"
        "param share[K]: simplex\nparam kind[Cell]: K ~ categorical(share)\n"
        "observe y[n] ~ poisson(rate[kind[n]])"
    )
    fitted = fit(model, write_arrays(y=counts))
    table = poisson.logpmf(counts[:, None], fitted["rate"]).sum(2) + np.log(fitted["share"])
    np.testing.assert_array_equal(fitted["kind"], table.argmax(1))
    assert fitted.objective == pytest.approx(table.max(1).sum())
    np.testing.assert_allclose(fitted["share"], np.bincount(fitted["kind"]) / 400, rtol=1e-6)
    assert (fitted["kind"] == truth).mean() > 0.97


MIXTURE = """dim Point, Feature
dim K = 12
data x[Point, Feature]: real
param center[K, Feature]: real
param spread[K, Feature]: positive
latent unit[Point] ~ categorical([1 for k in K])
observe x[n] ~ normal(center[unit[n]], spread[unit[n]])"""


@pytest.mark.parametrize("units", [1, [1e-4, 1, 1e5]])
def test_one_seeded_start_finds_separate_clusters_in_any_units(units: Any) -> None:
    truth = np.arange(600) % 12
    grid = np.array(list(itertools.product(range(2), range(2), range(3))))
    x = (20 * grid[truth] + np.random.default_rng(0).normal(size=(600, 3))) * units
    x[::50, 0] = np.nan
    fitted = fit(write_model(MIXTURE), write_arrays(x=x), "--restarts", 1)
    whole = ~np.isnan(x[:, 0])
    assert len(set(zip(fitted["unit"][whole], truth[whole], strict=True))) == len(set(fitted["unit"])) == 12


def test_crossing_regressions_are_told_apart() -> None:
    random = np.random.default_rng(0)
    x, truth = random.normal(size=300), random.integers(3, size=300)
    y = np.array([-2, 0.3, 2])[truth] * x + 0.1 * random.normal(size=300)
    model = write_model(
        "dim N\ndim K = 3\ndata x[N]: real\ndata y[N]: real\nparam a[K]: real\nparam b[K]: real\n"
        "param s: positive\nparam line[N]: K\nobserve y[n] ~ normal(a[line[n]] + b[line[n]] * x[n], s)"
    )
    np.testing.assert_allclose(np.sort(fit(model, write_arrays(x=x, y=y))["b"]), [-2, 0.3, 2], atol=0.05)


def test_a_binary_param_marks_the_outliers() -> None:
    y = np.random.default_rng(0).normal(size=40) + 9 * (np.arange(40) < 5)
    model = write_model(
        "dim N\ndata y[N]: real\nparam out[N]: binary ~ bernoulli(0.1)\nparam jump: positive\n"
        "observe y[n] ~ normal(jump * out[n], 1)"
    )
    got = fit(model, write_arrays(y=y))
    assert got["out"].tolist() == [1] * 5 + [0] * 35
    np.testing.assert_allclose(got["jump"], y[:5].mean(), rtol=1e-5)
    assert predict(got, write_arrays(y=[0, 8]))["out"].tolist() == [0, 1]


def test_params_that_cross_find_the_blocks_of_a_matrix() -> None:
    random = np.random.default_rng(0)
    rows, columns = random.integers(3, size=30), random.integers(2, size=20)
    y = np.array([[0, 2], [3, -1], [-2, -3]])[rows][:, columns] + random.normal(size=(30, 20))
    model = write_model(
        "dim R, C\ndim K = 3\ndim L = 2\ndata y[R, C]: real\nparam block[K, L]: real\nparam s: positive\n"
        "param row[R]: K\nparam column[C]: L\nobserve y[r, c] ~ normal(block[row[r], column[c]], s)"
    )
    got = fit(model, write_arrays(y=y))
    assert len(set(zip(got["row"], rows, strict=True))) == 3
    assert len(set(zip(got["column"], columns, strict=True))) == 2
    variance = np.mean((y - got["block"][got["row"]][:, got["column"]]) ** 2)
    np.testing.assert_allclose(got.objective, -y.size / 2 * np.log(2 * np.pi * np.e * variance), rtol=1e-7)


def test_a_param_picks_among_random_functions() -> None:
    random = np.random.default_rng(0)
    truth, time = random.integers(2, size=20), np.linspace(0, 6, 8)
    y = np.stack([np.sin(time), np.cos(time)])[truth] + 0.2 * random.normal(size=(20, 8))
    model = write_model(
        "dim N, T\ndim K = 2\ndata time[T]: real\ndata y[N, T]: real\nparam z[N]: K\nparam s: positive\n"
        "latent f[K] ~ gp(rbf())\nobserve y[n, t] ~ normal(f[z[n]](time[t]), s)"
    )
    assert len(set(zip(fit(model, write_arrays(y=y, time=time))["z"], truth, strict=True))) == 2


@pytest.mark.parametrize("method", ["", "infer w by meanfield\n"], ids=["sites", "sampling"])
def test_a_subset_is_searched_beside_latents_that_are_approximated(method: str) -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3))
    data = write_arrays(x=x, y=random.logistic(size=200) < x @ [2, 0, -1.5])
    model = write_model(
        "dim N, P\ndata x[N, P]: real\ndata y[N]: binary\nparam on[P]: binary\nlatent w[P] ~ normal(0, 2)\n"
        "observe y[n] ~ bernoulli(sigmoid(sum(on[p] * w[p] * x[n, p] for p in P)))\n" + method
    )
    searched, held = fit(model, data), fit(model, data, on=[1, 0, 1])
    assert searched["on"].tolist() == [1, 0, 1]
    assert searched.objective == pytest.approx(held.objective, abs=0.1)
    assert searched["w"] == pytest.approx(held["w"], abs=0.1)
