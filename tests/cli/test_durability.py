"""What replaces a result is on the disk before the old one goes. The oracle is the list of system calls."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import PROGRAM, fit, run, write_arrays, write_model

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="it needs strace")

MEAN = "dim N\ndata y[N]: real\nparam level: real\nobserve y[n] ~ normal(level, 1)"


def calls_of(*arguments: object) -> list[str]:
    tracer = ["strace", "-f", "-y", "-o", "calls", "-e", "trace=/^(fsync|rename.*|unlink.*|rmdir)$"]
    subprocess.run([*tracer, PROGRAM, *map(str, arguments)], capture_output=True, check=False, timeout=600)
    return Path("calls").read_text().splitlines()


def synced(calls: list[str]) -> set[Path]:
    return {Path(found[1]) for call in calls if (found := re.search(r"fsync\(\d+<(.*?)>", call))}


def test_a_fit_is_synced_before_the_exchange_and_its_name_before_the_removal() -> None:
    old = fit(model := write_model(MEAN), data := write_arrays(y=np.ones(5)))
    calls = calls_of("fit", model, data, "-o", old.path, "--force")
    exchange = next(i for i, call in enumerate(calls) if "RENAME_EXCHANGE" in call)
    removal = next(i for i, call in enumerate(calls) if i > exchange and "unlink" in call)
    assert {path.name for path in synced(calls[:exchange])} == {
        "new",
        *(path.name for path in old.path.iterdir()),
    }
    assert Path.cwd() in synced(calls[exchange:removal])


@pytest.mark.parametrize("name", ["drawn.npz", "drawn.csv"])
def test_a_file_is_synced_before_it_takes_the_old_name(name: str) -> None:
    source = fit(write_model(MEAN), write_arrays(y=np.ones(5))).path
    run("simulate", source, "-o", name)
    calls = calls_of("simulate", source, "-o", name, "--force")
    move, staged = next(
        (i, found[1])
        for i, call in enumerate(calls)
        if (found := re.search(f'rename.*"(.*)",.* "{name}"', call))
    )
    assert Path(staged).resolve() in synced(calls[:move])
    assert Path.cwd() in synced(calls[move:])
