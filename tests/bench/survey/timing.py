"""Runs one case's commands at one size, each as a whole process with an empty code cache."""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .cases import Case
from .layout import rearrange, save, take, with_gaps

COMMANDS = ("fit", "twin", "predict", "score", "select", "simulate", "report")
TIMED_OUT = 124


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    failure: str = ""
    objective: float | None = None


def measure(words: list[object], folder: Path, options: argparse.Namespace) -> Run:
    figures = folder / "figures"
    with tempfile.TemporaryDirectory() as cache:
        command = [
            "time",
            "-f",
            "%e %U %S %M",
            "-o",
            figures,
            "timeout",
            "-k1",
            options.timeout,
            options.tacit,
        ]
        done = subprocess.run(
            [str(word) for word in command + words],
            env=os.environ | {"XDG_CACHE_HOME": cache},
            capture_output=True,
            text=True,
        )
    wall, user, system, kilobytes = map(float, figures.read_text().splitlines()[-1].split())
    seconds, megabytes = user + system if options.cpu else wall, kilobytes * 1024 / 1e6
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line] or [
            f"status {done.returncode}"
        ]
        return Run(seconds, megabytes, "timed out" if done.returncode == TIMED_OUT else errors[0])
    objective = json.loads(done.stdout)["objective"]["value"] if words[0] == "fit" else None
    return Run(seconds, megabytes, objective=objective)


def run_case(case: Case, size: int, folder: Path, options: argparse.Namespace) -> dict[str, Run]:
    arrays = case.draw(np.random.default_rng(0), size + size // 5 + 1)
    fitted = take(arrays, case.model, case.along, slice(size))
    data, fit = save(fitted, folder / "data"), folder / "fit"
    later = take(arrays, case.model, case.along, slice(size, None))
    new, partial = save(later, folder / "new"), save(with_gaps(later, case.model), folder / "partial")
    reworded = save(rearrange(fitted, case.model, case.twin), folder / "twin")
    threads = ["--threads", options.threads] if options.threads else []
    flags = threads + (["--steps", case.steps] if case.steps else [])
    calls: dict[str, list[object]] = {
        "fit": ["fit", case.model, data, "-o", fit, "--force", "--json", *flags],
        "twin": ["fit", case.twin, reworded, "-o", folder / "twin_fit", "--force", "--json", *flags],
        "predict": [
            "predict",
            fit,
            partial,
            "--along",
            case.along,
            "-o",
            folder / "predicted",
            "--force",
            *threads,
        ],
        "score": ["score", fit, new, "--along", case.along, *threads],
        "select": ["select", case.model, data, "--folds", 2, "--along", case.along, *flags],
        "simulate": ["simulate", fit, "-o", folder / "drawn.npz", "--force", *threads],
        "report": ["report", fit, "-o", folder / "report.html", "--force"],
    }
    runs = {"fit": measure(calls["fit"], folder, options)}
    if not runs["fit"].failure:
        wanted = [name for name in COMMANDS[1:] if name in options.commands and name not in case.without]
        runs |= {name: measure(calls[name], folder, options) for name in wanted}
    return runs
