"""Runs whole processes, and measures their wall time and peak memory."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(__file__).with_name("peers")
# These describe the processor to one build of OpenBLAS, and can slow the builds that the peers bundle.
NOT_FOR_PEERS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# Flags of `fit` that `explain` does not take. Each has one value.
SEARCH_FLAGS = ("--steps", "--init", "--restarts")
REPEAT_SECONDS = 4  # a command that has taken this long in all is not run again
TIMED_OUT = 124

Floats = NDArray[np.float64]


class JobError(Exception):
    """A command failed, or the data that the user named are not as described."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str
    stopped: bool = False  # at its time limit
    flops: float = 0  # that were useful, if they were counted

    def number(self, place: int = -1) -> float | None:
        """One of the words that it printed, if it got that far."""
        return None if self.stopped else float(self.output.split()[place])


def environment_for_peers() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in NOT_FOR_PEERS}


def run_checked(command: list[object], environment: dict[str, str] | None = None) -> Timing:
    """GNU time stands between, because a child of this process would inherit its peak memory."""
    words = [str(word) for word in command]
    began = time.perf_counter()
    done = subprocess.run(["time", "-f", "\n%M", *words], env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode not in (0, TIMED_OUT):
        raise JobError(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stderr}")
    return Timing(seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout, done.returncode != 0)


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    scratch: Path

    def tacit(self, model: str | Path, *arguments: object, warm: bool = False) -> Timing:
        """Fits a file, or one of models/ by name. `fitted` and `record` read the result."""
        source = model if isinstance(model, Path) else ROOT / f"models/{model}.tacit"
        command = [self.options.tacit, "fit", source, *arguments, "-o", self.scratch / "fit", "--force"]
        timing = self._median(command, dict(os.environ), warm)
        return replace(timing, flops=self._useful_flops(source, arguments))

    def fitted(self, name: str) -> Floats:
        with np.load(self.scratch / "fit/values.npz") as values:
            return np.asarray(values[name], dtype=np.float64)

    def record(self) -> Any:
        return json.loads((self.scratch / "fit/fit.json").read_text())

    def peer(
        self, script: Path, *arguments: object, limit: float = np.inf, variables: dict[str, str] | None = None
    ) -> Timing:
        """Runs a Python script with more environment `variables`, for at most `limit` seconds."""
        command = ["timeout", min(limit, self.options.limit), sys.executable, script, *arguments]
        return self._median(command, environment_for_peers() | (variables or {}), warm=False)

    def _useful_flops(self, source: Path, arguments: tuple[object, ...]) -> float:
        """The plan's count for one evaluation, times the iterations of the start that won."""
        pairs = zip(("", *arguments), arguments, strict=False)
        kept = [word for before, word in pairs if word not in SEARCH_FLAGS and before not in SEARCH_FLAGS]
        plan = json.loads(run_checked([self.options.tacit, "explain", source, *kept, "--json"]).output)
        record = self.record()
        # Of many separate problems, `iterations` is the slowest one's.
        usual = record["evaluations"] / plan["problems"] / (record["starts"] if plan["problems"] > 1 else 1)
        return float(plan["flops"] * min(record["iterations"], usual))

    def _median(self, command: list[object], environment: dict[str, str], warm: bool) -> Timing:
        def fresh_cache() -> dict[str, str]:
            return environment | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=self.scratch)}

        kept = fresh_cache()
        if warm:
            run_checked(command, kept)
        timings: list[Timing] = []
        while len(timings) < self.options.runs and sum(t.seconds for t in timings) < REPEAT_SECONDS:
            timings.append(run_checked(command, kept if warm else fresh_cache()))
        return replace(
            timings[-1],
            seconds=statistics.median(t.seconds for t in timings),
            megabytes=statistics.median(t.megabytes for t in timings),
        )
