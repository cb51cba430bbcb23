"""Runs the program on one thread, under a limit on processor time, which a busy machine does not use up."""

import math
import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("TACIT", ROOT / "build" / "tacit")).resolve()


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    failure: str
    timed_out: bool


def save(path: Path, arrays: Mapping[str, Any]) -> None:
    np.savez(path, **arrays)


def command(words: Sequence[str]) -> list[str]:
    return [str(PROGRAM), *words, "--threads=1"]


def run(words: Sequence[str], folder: Path, limit: float) -> Run:
    def restrict() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(limit), math.ceil(limit) + 1))

    before = os.times()
    done = subprocess.run(command(words), cwd=folder, capture_output=True, text=True, preexec_fn=restrict)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    timed_out = done.returncode == -signal.SIGXCPU
    errors = [line for line in done.stderr.splitlines() if "error" in line]
    failure = f"status {done.returncode}: {' '.join(errors[:1])}" if done.returncode and not timed_out else ""
    return Run(seconds, done.stdout, failure, timed_out)
