"""Awkward but honest input, and faults that only show once there are values."""

import numpy as np
import pytest
from dense import draw, log_density, matern32, same
from harness import MODELS, Array, error_of, fit, predict, write_arrays, write_model, write_table
from numpy.testing import assert_allclose

TIME, REPLICATE = np.tile(np.arange(9.0), 5), np.repeat(np.arange(5), 9)
LEVELS = (
    matern32(1, 2, TIME, TIME) + matern32(0.3, 4, TIME, TIME) * same(REPLICATE, REPLICATE) + 0.05 * np.eye(45)
)
Y = draw(LEVELS)
SIMPLE = "dim N\ndata y[N]: real\nparam m: real\nparam s: positive\n"


def test_units_and_row_order_change_only_the_units() -> None:
    order = np.random.default_rng(0).permutation(45)
    plain = fit("hierarchical_gp", write_table(time=TIME, replicate=REPLICATE, expression=Y))
    other = fit(
        "hierarchical_gp",
        write_table(time=1.7e9 + 1e3 * TIME[order], replicate=REPLICATE[order], expression=1e-6 * Y[order]),
    )
    assert other.objective + 45 * np.log(1e-6) == pytest.approx(plain.objective, abs=1e-4)
    assert_allclose(other["gene_length"], 1e3 * plain["gene_length"], rtol=1e-2)
    assert_allclose(other["underlying"], 1e-6 * plain["underlying"], atol=1e-9)


def test_a_missing_cell_is_a_deleted_row() -> None:
    kept = np.arange(45) % 6 != 4
    gappy = fit(
        "hierarchical_gp", write_table(time=TIME, replicate=REPLICATE, expression=np.where(kept, Y, np.nan))
    )
    short = fit(
        "hierarchical_gp", write_table(time=TIME[kept], replicate=REPLICATE[kept], expression=Y[kept])
    )
    assert gappy.objective == pytest.approx(short.objective, abs=1e-6)


def test_float32_far_from_zero() -> None:
    x, y = np.arange(45, dtype=np.float32), np.round(64 * Y).astype(np.float32)
    near, far = (
        fit("gp_regression", write_arrays(x=x + shift, y=y + shift))
        for shift in np.array([0, 4e6], np.float32)
    )
    assert far.objective == pytest.approx(near.objective, abs=1e-5)


def test_more_starts_never_do_worse_and_threads_change_nothing() -> None:
    data = write_arrays(
        time=TIME, replicate=REPLICATE, Y=np.stack([draw(LEVELS, seed) for seed in range(150)])
    )
    found = [fit("hierarchical_gp_genome", data, "--restarts", starts)["objective"] for starts in (1, 2, 6)]
    assert (np.diff(found, axis=0) >= 0).all()
    one, two = (fit("hierarchical_gp_genome", data, "--threads", threads) for threads in (1, 2))
    for name, value in one.values.items():
        assert (value == two[name]).all(), name


def test_a_constant_gene_is_kept_and_named() -> None:
    rows = [
        f"{name}," + ",".join(map(str, y))
        for name, y in [("lively", Y), ("flat", np.full(45, 0.1)), ("twin", Y)]
    ]
    table = write_table(a=[0])
    table.write_text("\n".join(rows) + "\n")
    got = fit("hierarchical_gp_genome", f"Y={table}", write_arrays(time=TIME, replicate=REPLICATE))
    assert got["objective"][0] == got["objective"][2]
    assert any("noise[flat]" in warning for warning in got.info["warnings"])


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1.0], [2.0]),
        ([1.0, 1.0, 1.0], [2.0, 3.0, 2.5]),
        ([1.0, 2.0, 3.0], [5.0, 5.0, 5.0]),
        ([0.0, 0.0, 1.0], [1.0, 1.0, 2.0]),
    ],
)
def test_degenerate_tables_stay_finite(x: list[float], y: list[float]) -> None:
    got = fit("gp_regression", write_table(x=x, y=y))
    assert min(y) - 1e-3 <= got["curve"].min() <= got["curve"].max() <= max(y) + 1e-3


def test_a_function_without_noise_is_interpolated() -> None:
    x: Array = np.linspace(0, 6, 40)
    got = fit(
        write_model((MODELS / "gp_regression.tacit").read_text().replace("matern32", "rbf")),
        write_table(x=x, y=np.sin(x)),
    )
    assert_allclose(got["curve"], np.sin(got["grid"]), atol=1e-4)


def test_pure_noise_is_called_so() -> None:
    x = np.repeat(np.arange(10.0), 20)
    y = np.random.default_rng(1).normal(size=(10, 20))
    got = fit("gp_regression", write_table(x=x, y=(y - y.mean(1, keepdims=True)).ravel()))
    assert any("noise explains" in warning for warning in got.info["warnings"])


@pytest.mark.parametrize(
    ("line", "flags", "status", "words"),
    [
        ("observe y[i] ~ normal(m, s)", ["--set", "s=0"], 1, [":4:", "s is 0", "above 0"]),
        ("observe y[i] ~ normal(m, s)", ["--init", "s=-1"], 1, [":4:", "s is -1", "above 0"]),
        ("observe y[i] ~ poisson(s + m^2)", [], 1, [":5:", "y[1] is -1", "row 3", "count"]),
        ("observe y[i] ~ normal(m + log(y[i]), s)", [], 1, [":5:", "log(-1)"]),
        ("observe y[i] ~ normal(m, s)\noutput root = sqrt(m - 100)", [], 3, [":6:", "root", "sqrt("]),
    ],
)
def test_faults_name_their_place_and_cause(
    line: str, flags: list[str], status: int, words: list[str]
) -> None:
    said = error_of(
        "fit", write_model(SIMPLE + line + "\n"), write_table(y=[3, -1, 2]), *flags, status=status
    )
    assert [word for word in words if word not in said] == []


def test_a_plan_too_large_is_refused_before_it_allocates() -> None:
    x = np.random.default_rng(0).random(300_000)
    text = (MODELS / "gp_regression.tacit").read_text().replace("matern32", "rbf") + "infer f by exact\n"
    said = error_of("fit", write_model(text), write_arrays(x=x, y=x))
    assert "GB" in said
    assert "infer" in said


def test_a_level_a_million_times_the_noise() -> None:
    group = np.repeat(np.arange(50), 40)
    y = np.random.default_rng(2).normal(size=50)[group] + np.random.default_rng(3).normal(size=2000)
    text = """
        dim N, G
        data group[N]: G
        data y[N]: real
        param spread: positive
        param noise: positive
        latent level ~ normal(0, 1e10)
        latent own[G] ~ normal(level, spread)
        observe y[i] ~ normal(own[group[i]], noise)
    """
    near, far = (fit(write_model(text), write_arrays(group=group, y=y + shift)) for shift in (0, 1e7))
    assert far.objective == pytest.approx(near.objective, abs=1e-3)
    assert_allclose([far["spread"], far["noise"]], [near["spread"], near["noise"]], rtol=1e-2)


def test_a_branch_not_taken_gives_no_gradient() -> None:
    y = np.array([0.0, 1.0, 2.0, 5.0])
    got = fit(
        write_model(SIMPLE + "observe y[i] ~ normal(if y[i] > 0 then m * log(y[i]) else 0, s)\n"),
        write_table(y=y),
    )
    logs = np.log(y[1:])
    assert got["m"] == pytest.approx(logs @ y[1:] / (logs @ logs), abs=1e-4)


def test_a_column_that_is_a_factor_itself_gives_a_true_objective() -> None:
    """Its noise falls towards 0, where rounding must not pass for likelihood."""
    rng = np.random.default_rng(4)
    factors = rng.normal(size=(400, 2))
    y = factors @ rng.normal(size=(2, 7)) + rng.normal(size=(400, 7)) * np.r_[0, 0, np.full(5, 0.5)]
    got = fit("factor_analysis", write_arrays(Y=y), "--restarts", 12)
    covariance = got["loading"] @ got["loading"].T + np.diag(got["noise"] ** 2)
    assert got.objective == pytest.approx(
        sum(log_density(covariance, row) for row in y - got["offset"]), abs=1e-2
    )


def test_heavy_tails_are_predicted_by_their_centre() -> None:
    model = write_model(
        "dim N\ndata x[N]: real\ndata y[N]: real\nparam b: real\nobserve y[n] ~ student_t(2, b * x[n], 1)"
    )
    new = predict(fit(model, write_arrays(x=[1, 2], y=[2, 5]), b=2), write_arrays(x=[3, 4]))
    assert new["y"].tolist() == [6, 8]
    assert "y.sd" not in new.values


def test_sparse_sources_without_long_tails_are_found() -> None:
    rng = np.random.default_rng(0)
    sources = np.sin(np.outer(np.arange(500), [0.11, 0.23, 0.37])) * (rng.random((500, 3)) < 0.5)
    got = fit(
        "spike_slab_gplvm",
        write_arrays(Y=sources @ rng.normal(size=(3, 100)) + rng.normal(0, 0.2, (500, 100))),
    )
    assert np.abs(np.corrcoef(sources.T, got["x"].T)[:3, 3:]).max(1).min() > 0.99
