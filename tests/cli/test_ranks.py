"""Several ranks on loopback, against one process."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from harness import (
    MODELS,
    PROGRAM,
    Fit,
    fit,
    fresh_path,
    load_fit,
    predict,
    run,
    write_arrays,
    write_model,
    write_table,
)
from rule_examples import EXAMPLES

pytestmark = pytest.mark.skipif(
    not shutil.which("mpirun") or b"libmpi.so" not in PROGRAM.read_bytes(), reason="built without Open MPI"
)

MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,tcp "
    "--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0"
)
MIXTURE = MODELS / "gaussian_mixture.tacit"
CURVES = """dim G, N
data Y[G, N]: {type}
param level[G]: real
param noise[G]: positive
"""
PROBLEMS = {
    "gradient": CURVES.format(type="real") + "observe Y[g, n] ~ student_t(4, level[g], noise[g])\n",
    "sweeps": CURVES.format(type="real")
    + "latent z[G, N] ~ bernoulli(0.5)\nobserve Y[g, n] ~ normal(level[g] * z[g, n], noise[g])\n",
    "sites": CURVES.format(type="count")
    + "latent u[g in G, N] ~ normal(level[g], noise[g])\nobserve Y[g, n] ~ poisson(exp(u[g, n]))\n",
}
REGRESSION = """dim N, D
data X[N, D]: real
data y[N]: real
param b[D]: real
let eta[n in N] = sum(X[n, d] * b[d] for d in D)
"""
PLATE = 70_001  # rows: enough to be split, and into ragged chunks


def command(ranks: int, *arguments: object) -> list[str]:
    return [*MPIRUN.split(), "-n", str(ranks), str(PROGRAM), *map(str, arguments)]


def launch(ranks: int, *arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command(ranks, *arguments), capture_output=True, text=True, check=False, timeout=300
    )
    assert done.returncode == status, done.stderr
    return done


def assert_same(shared: Fit, single: Fit) -> None:
    assert shared.values.keys() == single.values.keys()
    for name, value in single.values.items():
        np.testing.assert_array_equal(shared[name], value, name)
    np.testing.assert_array_equal(shared.trace, single.trace)
    for key in ("objective", "holdout", "starts", "iterations", "stop", "warnings", "plan", "files"):
        assert shared.info.get(key) == single.info.get(key), key


def assert_fits_agree(ranks: int, model: Path, *arguments: object) -> Fit:
    single, path = fit(model, *arguments), fresh_path("shared")
    assert launch(ranks, "fit", model, *arguments, "-o", path).stdout.count("Saved in") == 1
    assert_same(load_fit(path), single)
    return single


def blobs(rows: int, features: int = 2) -> np.ndarray:
    random = np.random.default_rng(0)
    return random.normal(size=(rows, features)) + 4 * random.normal(size=(3, features))[np.arange(rows) % 3]


@pytest.mark.parametrize(
    "rule", ["gaussian", "enumeration", "assignment", "product", "quadrature", "sampled", "collapsed"]
)
def test_restarts(rule: str) -> None:
    example = EXAMPLES[rule]
    data = write_arrays(**example.data(example.rows))
    assert_fits_agree(3, write_model(example.model), data, "--restarts=5", "--holdout=N=12:16")


@pytest.mark.parametrize(("driver", "problems"), [("gradient", 131), ("sweeps", 5), ("sites", 2)])
def test_separate_problems(driver: str, problems: int) -> None:
    data = write_arrays(Y=np.random.default_rng(0).poisson(3, (problems, 20)))
    assert "one problem for each" in assert_fits_agree(3, write_model(PROBLEMS[driver]), data).info["plan"]


def test_inducing_points_that_grow() -> None:
    x = np.linspace(0, 40, 200)
    data = write_arrays(x=x, y=np.sin(5 * x) + np.random.default_rng(0).normal(0, 0.1, 200))
    text = "dim N\ndata x[N]: real\ndata y[N]: real\nparam length: positive\nparam noise: positive\n"
    text += "latent f ~ gp(rbf(1, length))\nobserve y[i] ~ normal(f(x[i]), noise)\ninfer f by inducing\n"
    assert len(assert_fits_agree(3, write_model(text), data, "--restarts=3")["f.inducing"]) > 64


def test_groups() -> None:
    y = blobs(50)[:, 0]
    data = write_table(t=np.arange(50), y=y, group=np.arange(50) % 5)
    single = assert_fits_agree(3, write_model(EXAMPLES["gaussian"].model), data, "--by=group")
    new = write_table(t=[3.5, 7.5], y=[0, 1], group=[4, 1])
    assert launch(2, "score", single.path, new).stdout == run("score", single.path, new).stdout


@pytest.mark.parametrize("test", ["--folds=2", "--holdout=Point=0:30"])
def test_select(test: str) -> None:
    arguments = ("select", MIXTURE, write_arrays(x=blobs(150)), "--over=K=2,3,1", test, "--json")
    assert launch(2, *arguments, "-o", "shared").stdout == run(*arguments, "-o", "single").stdout
    assert_same(load_fit(Path("shared")), load_fit(Path("single")))


def test_split_mixture() -> None:
    data = write_arrays(x=blobs(PLATE, 8))
    single = assert_fits_agree(3, MIXTURE, data, "--set=K=3", "--holdout=Point=100:9000")
    launch(2, "predict", single.path, data, "-o", "shared")
    np.testing.assert_array_equal(
        load_fit(Path("shared"))["cluster.prob"], predict(single, data)["cluster.prob"]
    )


@pytest.mark.parametrize("start", ["--restarts=2", "--init=center=[[0],[1000],[2000]]"])
def test_split_kmeans(start: str) -> None:
    """The first has a sample that is split too, and the second has empty clusters to fill."""
    assert_fits_agree(3, MODELS / "kmeans.tacit", write_arrays(x=blobs(4 * PLATE, 1)), start)


def regression_data(rows: int) -> list[str]:
    random = np.random.default_rng(0)
    design = random.normal(size=(rows, 16))
    np.save("X.npy", design)
    np.save("y.npy", design.sum(axis=1) / 4 + random.normal(size=rows))
    return ["X=X.npy", "y=y.npy"]


def test_split_regression_whose_rows_read_their_neighbours() -> None:
    model = REGRESSION + "param a: real\noutput fitted[n in N] = exp(eta[n])\n"
    model += "observe y[n] ~ student_t(5, eta[n] + a * tanh(eta[max(n - 1, 0)]), 1)\n"
    assert "b.se" in assert_fits_agree(2, write_model(model), *regression_data(PLATE)).values


def test_a_fault_in_the_last_share_is_found() -> None:
    model = REGRESSION + "observe y[n] ~ student_t(5, eta[n], 1)\n"
    model += f"output bad[n in N] = log(eta[n] + {PLATE - 9} - n)\n"
    arguments = ("fit", write_model(model), *regression_data(PLATE))
    assert run(*arguments, status=3).stderr in launch(2, *arguments, status=3).stderr


def children_of(process: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{process}/task/{process}/children").read_text().split()]


def own_memory(call: list[str]) -> int:
    """The most kilobytes seen in any one rank, apart from pages of files."""
    most = 0
    with subprocess.Popen(call, stdout=subprocess.DEVNULL) as launcher:
        while launcher.poll() is None:
            with contextlib.suppress(OSError, IndexError):  # a rank has just ended
                for rank in children_of(launcher.pid):
                    status = Path(f"/proc/{rank}/status").read_text()
                    most = max(most, int(status.split("RssAnon:")[1].split()[0]))
            time.sleep(0.005)
    assert launcher.returncode == 0
    return most


def test_each_rank_holds_only_its_share() -> None:
    rows = 500_000
    model = write_model(REGRESSION + "observe y[n] ~ student_t(5, eta[n], 1)\n")
    arguments = ("fit", model, *regression_data(rows), "--restarts=1", "--steps=5", "--force")
    assert 0 < own_memory(command(4, *arguments)) < rows * 16 * 8 / 1024 < own_memory(command(1, *arguments))


def test_an_error_appears_once() -> None:
    assert launch(3, "fit", "--frob", status=2).stderr.count("--frob") == 1
    model = write_model(EXAMPLES["sites"].model.replace("exp(f(t[n]))", "log(t[n] - 8)"))
    data = write_table(t=[10, 11, 12, 1, 2], c=[1, 2, 3, 4, 5], group=[0, 0, 0, 1, 1])
    message = run("fit", model, data, "--by=group", status=1).stderr
    assert launch(2, "fit", model, data, "--by=group", status=1).stderr.count(message.splitlines()[0]) == 1


def test_a_rank_that_fails_alone_ends_the_run() -> None:
    """Only the first rank can read the launcher's input, and it then waits for the other."""
    call = command(2, "fit", MIXTURE, "x=/dev/stdin", "--set=K=1")
    done = subprocess.run(call, input="1\n2\n4\n", capture_output=True, text=True, check=False, timeout=300)
    assert done.returncode == 1
    assert done.stderr.count("cannot read /dev/stdin") == done.stderr.count("on rank 1") == 1
    assert not list(Path().iterdir())


def test_other_commands_run_once() -> None:
    assert launch(3, "new", "mine").stdout.count("\n") == run("new", "yours").stdout.count("\n")


def test_ranks_with_different_commands_run_apart() -> None:
    launch(1, "new", "one", ":", "-n", 1, PROGRAM, "new", "other")
    assert Path("one.tacit").exists()
    assert Path("other.tacit").exists()


def processor_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def disturbed_fit(disturb: Callable[[list[int]], None]) -> subprocess.CompletedProcess[str]:
    """Starts an endless fit, and once both ranks are at work, hands over their process ids."""
    arguments = (MIXTURE, write_arrays(x=blobs(2000)), "--set=K=3")
    run("fit", *arguments, "-o", "warm")
    call = command(2, "fit", *arguments, "--restarts=100000", "-o", "cut")
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as launcher:
        ranks: list[int] = []
        while launcher.poll() is None and (len(ranks) < 2 or min(map(processor_seconds, ranks)) < 0.3):
            time.sleep(0.05)
            ranks = children_of(launcher.pid)
        disturb(ranks)
        output, errors = launcher.communicate(timeout=300)
    return subprocess.CompletedProcess(call, launcher.returncode, output, errors)


def test_a_signal_to_one_rank_saves_the_best_so_far() -> None:
    done = disturbed_fit(lambda ranks: os.kill(ranks[1], signal.SIGTERM))
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("interrupted") == 1
    cut = load_fit(Path("cut"))
    assert cut.info["stop"] == "signal"
    assert cut.objective == pytest.approx(load_fit(Path("warm")).objective, abs=0.1)
    assert cut.info["options"]["threads"] == max(1, len(os.sched_getaffinity(0)) // 2)


def test_a_killed_rank_fails_the_run_and_leaves_no_fit() -> None:
    done = disturbed_fit(lambda ranks: os.kill(ranks[1], signal.SIGKILL))
    assert done.returncode != 0
    assert "signal 9" in done.stderr
    assert [path.name for path in Path().iterdir() if path.is_dir()] == ["warm"]
