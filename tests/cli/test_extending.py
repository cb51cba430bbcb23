"""The additions of docs/extending.md, as that page writes them."""

import os
import subprocess
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import PROGRAM, fit, given_params, predict, run, write_arrays, write_model, write_table
from numpy.testing import assert_allclose
from pages import blocks_in, text_of
from scipy import special, stats

DISTRIBUTION, KERNEL, FAMILY, WITH_OPERATION, WITH_RULE = blocks_in("docs/extending.md", "")
OPERATION_ROW, RULE_FILE, RULE_ROW = blocks_in("docs/extending.md", "c")

# The sources that go through all the rows. Every other object of the build is linked as it is.
ROW_READERS = "compiler/ir/maps.c compiler/check/builtins.c compiler/jit/jit.c compiler/plan/run/plan.c"
RECIPE = f"""
extended:
\t$(COMPILE) -O0 -Werror -iquote $(HERE) $(AM_LDFLAGS) $(LDFLAGS) -o $(HERE)/tacit $(HERE)/grid.c \\
\t    $(addprefix $(srcdir)/,{ROW_READERS}) $(tacit_OBJECTS) $(tacit_LDADD) $(LIBS)
"""


def build_extended(folder: Path) -> Path:
    files = {
        "compiler/ir/operations.h": text_of("compiler/ir/operations.h") + OPERATION_ROW,
        "compiler/plan/rules.h": RULE_ROW + text_of("compiler/plan/rules.h"),
        "grid.c": RULE_FILE,
        "extended.mk": RECIPE,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    # `-o` keeps make from renewing the build's own Makefile while other tests run.
    make = ["make", "-o", "Makefile", "-f", "Makefile", "-f", str(folder / "extended.mk"), f"HERE={folder}"]
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    subprocess.run([*make, "extended"], cwd=PROGRAM.parent, env=environment, check=True, timeout=600)
    return folder / "tacit"


def test_a_distribution() -> None:
    flood = stats.gumbel_r(30, 4).rvs(60, random_state=0)
    fitted = fit(write_model(DISTRIBUTION), write_table(flood=flood))
    best = stats.gumbel_r(*stats.gumbel_r.fit(flood))
    assert_allclose([fitted["typical"], fitted["spread"]], best.args, rtol=1e-3)
    assert_allclose(fitted.objective, best.logpdf(flood).sum(), atol=1e-4)
    predicted = predict(given_params(fitted), write_arrays(flood=[np.nan]))
    assert_allclose([predicted["flood"][0], predicted["flood.sd"][0]], [best.mean(), best.std()], rtol=1e-3)
    run("simulate", fitted.path, "-o", "drawn.npz")


def test_a_kernel() -> None:
    random = np.random.default_rng(0)
    time = random.uniform(0, 30, 120)
    y = np.sin(2 * time) + 0.2 * random.normal(size=120)
    fitted = fit(write_model(KERNEL), write_table(time=time, y=y))
    apart = np.abs(time[:, None] - time)
    kernel = np.exp(-apart / fitted["decay"]) * np.cos(2 * np.pi * apart / 3)
    exact = stats.multivariate_normal(cov=kernel + fitted["noise"] ** 2 * np.eye(120)).logpdf(y)
    assert_allclose(fitted.objective, exact, rtol=1e-8)
    assert "Kalman" in str(fitted.info["plan"])


def test_a_family() -> None:
    random = np.random.default_rng(0)
    y = 3 + random.uniform(0.5, 2, (20, 1)) * random.normal(size=(20, 30))
    fitted = fit(write_model(FAMILY), write_arrays(y=y), "--infer=approximate")
    assert "conjugate" in str(fitted.info["plan"])
    squares = ((y - fitted["overall"]) ** 2).sum(1) + 30 * fitted["overall.sd"] ** 2
    variance = stats.invgamma(3 + 15, scale=2 + squares / 2)
    assert_allclose(fitted["spread"] ** 2 + fitted["spread.sd"] ** 2, variance.mean(), rtol=0.03)
    assert_allclose(fitted["overall.sd"] ** -2, 0.01 + 30 * np.sum(18 / (2 + squares / 2)), rtol=1e-3)


@pytest.mark.skipif(not (PROGRAM.parent / "libtacit.a").exists(), reason="needs the program's build folder")
def test_an_operation_and_a_rule(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(harness, "PROGRAM", build_extended(tmp_path))

    random = np.random.default_rng(0)
    mass = random.uniform(-50, 50, 20000)
    width = np.cbrt(mass / 3) + 0.1 * random.normal(size=mass.size)
    model, data = write_model(WITH_OPERATION), write_arrays(mass=mass, width=width)
    slope = np.cbrt(mass) @ width / np.sum(np.cbrt(mass) ** 2)
    assert_allclose(fit(model, data)["density"], slope**-3, rtol=1e-4)
    assert "Sleef_cbrt" in run("explain", model, data, "--emit", "llvm").stdout

    fitted = fit(write_model(WITH_RULE), write_table(heads=[1] * 7 + [0] * 3))
    posterior = stats.beta(9, 5)
    assert "on a grid" in str(fitted.info["plan"])
    assert_allclose(fitted.objective, special.betaln(9, 5) - special.betaln(2, 2), atol=1e-6)
    assert_allclose([fitted["bias"], fitted["bias.sd"]], [posterior.mean(), posterior.std()], atol=1e-6)
    assert_allclose(fitted["both"], posterior.moment(2), atol=1e-6)
    assert_allclose(predict(fitted, write_arrays(heads=[np.nan]))["heads"], posterior.mean(), atol=1e-6)
