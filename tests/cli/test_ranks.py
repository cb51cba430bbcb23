"""Several ranks on loopback, against one process."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from harness import MODELS, PROGRAM, Fit, fit, fresh_path, load_fit, run, write_arrays, write_model, write_table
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


def command(ranks: int, *arguments: object) -> list[str]:
    return [*MPIRUN.split(), "-n", str(ranks), str(PROGRAM), *map(str, arguments)]


def launch(ranks: int, *arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command(ranks, *arguments), capture_output=True, text=True, check=False, timeout=300)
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


@pytest.mark.parametrize("rule", ["gaussian", "enumeration", "assignment", "product", "sites", "sampled"])
def test_restarts(rule: str) -> None:
    example = EXAMPLES[rule]
    data = write_arrays(**example.data(example.rows))
    assert_fits_agree(3, write_model(example.model), data, "--restarts=5", "--holdout=N=12:16")


@pytest.mark.parametrize(("driver", "problems"), [("gradient", 131), ("sweeps", 5), ("sites", 2)])
def test_separate_problems(driver: str, problems: int) -> None:
    data = write_arrays(Y=np.random.default_rng(0).poisson(3, (problems, 20)))
    assert "one problem for each" in assert_fits_agree(3, write_model(PROBLEMS[driver]), data).info["plan"]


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


def test_an_error_appears_once() -> None:
    assert launch(3, "fit", "--frob", status=2).stderr.count("--frob") == 1
    model = write_model(EXAMPLES["sites"].model.replace("exp(f(t[n]))", "log(t[n] - 8)"))
    data = write_table(t=[10, 11, 12, 1, 2], c=[1, 2, 3, 4, 5], group=[0, 0, 0, 1, 1])
    message = run("fit", model, data, "--by=group", status=1).stderr
    assert launch(2, "fit", model, data, "--by=group", status=1).stderr.count(message.splitlines()[0]) == 1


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
        children = Path(f"/proc/{launcher.pid}/task")
        ranks: list[int] = []
        while launcher.poll() is None and (len(ranks) < 2 or min(map(processor_seconds, ranks)) < 0.3):
            time.sleep(0.05)
            ranks = [int(word) for task in children.iterdir() for word in (task / "children").read_text().split()]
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
