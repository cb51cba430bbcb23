"""Runs whole processes, and measures their wall time and peak memory."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(__file__).with_name("peers")
# These describe the processor to one build of OpenBLAS, and can slow the builds that the peers bundle.
NOT_FOR_PEERS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    scratch: Path

    def tacit(self, model: str, *arguments: object, warm: bool = False) -> Timing:
        """Fits one of models/. `fitted` reads the result."""
        command = [self.options.tacit, "fit", ROOT / f"models/{model}.tacit", *arguments]
        return self._median([*command, "-o", self.scratch / "fit", "--force"], dict(os.environ), warm)

    def fitted(self, name: str) -> Floats:
        with np.load(self.scratch / "fit/values.npz") as values:
            return np.asarray(values[name], dtype=np.float64)

    def peer(self, script: Path, *arguments: object) -> Timing:
        environment = {name: value for name, value in os.environ.items() if name not in NOT_FOR_PEERS}
        return self._median([sys.executable, script, *arguments], environment, warm=False)

    def _median(self, command: list[object], environment: dict[str, str], warm: bool) -> Timing:
        def fresh_cache() -> dict[str, str]:
            return environment | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=self.scratch)}

        kept = fresh_cache()
        if warm:
            self._once(command, kept)
        timings = [self._once(command, kept if warm else fresh_cache()) for _ in range(self.options.runs)]
        middle = sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
        return Timing(middle.seconds, statistics.median(t.megabytes for t in timings), middle.output)

    def _once(self, command: list[object], environment: dict[str, str]) -> Timing:
        # GNU time stands between, because a child of this process would inherit its peak memory.
        report = self.scratch / "kilobytes"
        words = [str(word) for word in command]
        began = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", report, *words], env=environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stderr}")
        return Timing(seconds, int(report.read_text()) * 1024 / 1e6, done.stdout)
