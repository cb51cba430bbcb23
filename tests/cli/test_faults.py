"""A full disk, a kill, a signal or another run never damages a fit, or gives a wrong one."""

import resource
import signal
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from harness import PROGRAM, fit, interrupted_fit, load_fit, run, write_arrays, write_model
from rule_examples import EXAMPLES

MEAN = "dim N\ndata y[N]: real\nparam level: real\nobserve y[n] ~ normal(level, 1)"


def start(*arguments: object, prepare: Callable[[], None] | None = None) -> subprocess.Popen[str]:
    call = [str(word) for word in (PROGRAM, "fit", *arguments)]
    return subprocess.Popen(
        call, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=prepare
    )


def level_of(path: Path) -> int:
    """The level that a fit of constant data holds, which all of its files must agree on."""
    level = float(load_fit(path)["level"])
    with np.load(path / "data.npz") as data:
        assert level == pytest.approx(data["y"].mean())
    run("show", path)
    return round(level)


@pytest.mark.parametrize("limit", [0, 700, 20_000])
def test_a_full_disk_keeps_the_old_fit(limit: int, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    old = fit(model := write_model(MEAN), write_arrays(y=np.ones(5)))
    data = write_arrays(y=np.full(10_000, 2.0))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    cap = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    process = start(model, data, "-o", old.path, "--force", prepare=cap)
    assert "File too large" in process.communicate()[1]
    assert (process.returncode, level_of(old.path), list(Path().glob(".tacit-*"))) == (1, 1, [])
    assert level_of(fit(model, data).path) == 2


def test_a_kill_during_saving_leaves_a_whole_fit() -> None:
    old = fit(model := write_model(MEAN), write_arrays(y=np.ones(5)))
    with start(model, write_arrays(y=np.full(2_000_000, 2.0)), "-o", old.path, "--force") as process:
        while process.poll() is None and not list(Path().glob(".tacit-*/new/*")):
            time.sleep(0.001)
        process.kill()
    assert level_of(old.path) in (1, 2)


@pytest.mark.parametrize("force", [False, True])
def test_runs_share_a_cache_and_an_output(
    force: bool, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    model, files = write_model(MEAN), [write_arrays(y=np.full(50, level)) for level in range(4)]
    processes = [start(model, data, "-o", "shared", *["--force"] * force) for data in files]
    errors = [process.communicate()[1] for process in processes]
    saved = [level for level, process in enumerate(processes) if process.returncode == 0]
    assert level_of(Path("shared")) in saved
    assert force or len(saved) == 1, errors
    assert list(Path().glob(".tacit-*")) == []


def test_a_damaged_cache_is_not_believed(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    example = EXAMPLES["gaussian"]
    arguments = write_model(example.model), write_arrays(**example.data(300))
    first = fit(*arguments)
    entries = list((tmp_path / "cache" / "tacit").iterdir())
    assert entries
    for entry in entries:
        content = entry.read_bytes()
        entry.write_bytes(content[: len(content) // 2].ljust(len(content), b"\xcc"))
    assert fit(*arguments).objective == first.objective


@pytest.mark.parametrize("name", ["enumeration", "assignment", "product", "sites", "sampled"])
def test_every_driver_saves_on_a_signal(name: str) -> None:
    example, number = EXAMPLES[name], [signal.SIGINT, signal.SIGTERM][len(name) % 2]
    model, data = write_model(example.model), write_arrays(**example.data(5000 if name == "sampled" else 300))
    endless = (
        ["--steps=100000000", "--batch=4000", "--rate=1e-5"] if name == "sampled" else ["--restarts=100000"]
    )
    cut = interrupted_fit(number, b"%", model, data, *endless)
    assert (cut.info["converged"], cut.info["stop"]) == (False, "signal")
    assert fit(model, data, "--init", "cut").objective > cut.objective - 0.5
