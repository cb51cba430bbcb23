"""A full disk, a kill or another run never damages a fit, or gives a wrong one."""

import os
import resource
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from harness import PROGRAM, error_of, fit, load_fit, run, write_arrays, write_model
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


DAMAGES: dict[str, Callable[[bytes], bytes]] = {
    "emptied": lambda _: b"",
    "cut": lambda content: content[:-1],
    "overwritten": lambda content: content[: len(content) // 2].ljust(len(content), b"\xcc"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_is_not_believed(
    damage: str, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    example = EXAMPLES["gaussian"]
    arguments = write_model(example.model), write_arrays(**example.data(300))
    first = fit(*arguments)
    entries = list((tmp_path / "cache" / "tacit").iterdir())
    assert entries
    whole = [entry.read_bytes() for entry in entries]
    for entry, content in zip(entries, whole, strict=True):
        entry.write_bytes(DAMAGES[damage](content))
    assert fit(*arguments).objective == first.objective
    assert [entry.read_bytes() for entry in entries] == whole


def test_a_fit_that_is_replaced_while_it_is_read_is_not_believed() -> None:
    old = fit(model := write_model(MEAN), write_arrays(y=np.ones(5)))
    labels = old.path / "labels.json"
    labels.unlink()
    os.mkfifo(labels)  # the reader waits here, between fit.json and the values
    with subprocess.Popen([PROGRAM, "show", old.path], stderr=subprocess.PIPE, text=True) as reader:
        with labels.open("w") as pipe:
            run("fit", model, write_arrays(y=np.full(5, 2)), "-o", old.path, "--force")
            pipe.write("{}")
        assert "replaced while it was read" in reader.communicate()[1]


def test_force_keeps_what_is_not_the_fit() -> None:
    Path("parts").mkdir()
    Path("parts/mean.tacit").write_text(MEAN)
    arguments = write_model('import "parts/mean.tacit"'), write_arrays(y=np.ones(5))
    old = fit(*arguments)
    (old.path / "parts" / "notes.txt").write_text("mine")
    run("fit", *arguments, "-o", old.path, "--force")
    assert (old.path / "parts" / "notes.txt").read_text() == "mine"
    Path("parts/fit.json").write_text('{"format": 1}')
    Path("link").symlink_to("parts")
    for other in "parts", "link", "parts/mean.tacit", ".":
        assert "never replaced" in error_of("fit", *arguments, "-o", other, "--force", status=2)
    assert Path("parts/mean.tacit").read_text() == MEAN
