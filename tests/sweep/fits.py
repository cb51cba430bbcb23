"""Fits a sample by default and from its truth, and measures each fit against that truth."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from . import program
from .study import Arrays, Base, Sample


@dataclass(frozen=True)
class Fit:
    seconds: float
    failure: str = ""
    timed_out: bool = False
    plan: str = ""
    objective: float | None = None
    points: int = 0
    stop: str = ""
    warnings: list[str] = field(default_factory=list)
    error: float | None = None  # the root mean square of the signals' errors, in sds of the noise
    coverage: float | None = None  # the share of the true signals within their 95% intervals, if it gives any
    distinct: int = 0  # of those signals, each of which counts once


def write_files(base: Base, sample: Sample, seed: int, folder: Path) -> tuple[list[str], list[str]]:
    """Returns the arguments of the default fit and of the one from the truth, which `commands` also holds."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tacit").write_text(str(sample.model), encoding="utf-8")
    data = {statement.name: sample.arrays[statement.name] for statement in sample.model.of("data")}
    truth = {name: array for name, array in sample.arrays.items() if name not in data}
    program.save(folder / "data.npz", data)
    program.save(folder / "truth.npz", truth)
    words = ["fit", "model.tacit", "data.npz", f"--seed={seed}", "--force"]
    words += [f"--steps={base.steps}"] if base.steps else []
    unknowns = [s.name for s in sample.model.of("param", "latent") if s.name in truth]
    default = [*words, "-o", "default"]
    informed = [*words, *(f"--init={name}=truth.npz:{name}" for name in unknowns), "-o", "from_truth"]
    lines = (shlex.join(program.command(call)[1:]) for call in (default, informed)[: 1 if base.steps else 2])
    (folder / "commands").write_text("".join(f'"${{TACIT:-tacit}}" {line}\n' for line in lines))
    return default, informed


def recovery(sample: Sample, values: Arrays, points: int) -> tuple[float | None, float | None, int]:
    """The error, the coverage, and the number of distinct true signals.

    An sd is given the params. So each interval is widened by what estimating them adds on average: the
    variance of the noise times their number over that of the observations.
    """
    names = [name for name in sample.arrays if name.endswith("_signal")]
    if not names:
        return None, None, 0
    errors, sds, truths = [], [], []
    for name in names:
        noise = sample.arrays[f"{name}_noise"]
        scored = noise > 0
        truths.append(sample.arrays[name][scored])
        errors.append((values[name] - sample.arrays[name])[scored] / noise[scored])
        sds.append(values.get(f"{name}.sd", 0 * noise)[scored] / noise[scored])
    error, sd = np.concatenate(errors), np.concatenate(sds)
    params = [values[param.name] for param in sample.model.of("param")]
    estimated = sum(param.size for param in params if param.dtype.kind == "f")
    covered = error**2 <= 1.96**2 * (sd**2 + estimated / points)
    _, kind, copies = np.unique(np.concatenate(truths), return_inverse=True, return_counts=True)
    coverage = float(np.average(covered, weights=1 / copies[kind])) if sd.any() else None
    return float(np.sqrt(np.mean(error**2))), coverage, len(copies)


def planned(folder: Path, limit: float) -> str:
    """The plan's line, for a fit that did not get as far as saving it."""
    done = program.run(["explain", "model.tacit", "data.npz", "--json"], folder, limit)
    return "" if done.failure or done.timed_out else str(json.loads(done.output)["plan"])


def fit(sample: Sample, words: list[str], folder: Path, limit: float) -> Fit:
    done = program.run(words, folder, limit)
    if done.failure or done.timed_out:
        return Fit(done.seconds, done.failure, done.timed_out, planned(folder, limit))
    saved = folder / words[-1]
    info = json.loads((saved / "fit.json").read_text(encoding="utf-8"))
    with np.load(saved / "values.npz") as archive:
        values = dict(archive)
    if broken := [name for name, value in values.items() if not np.isfinite(value).all()]:
        return Fit(done.seconds, f"not finite: {', '.join(broken)}", plan=info["plan"])
    error, coverage, distinct = recovery(sample, values, info["points"])
    reported = {key: info[key] for key in ("plan", "points", "stop", "warnings")}
    return Fit(
        done.seconds,
        objective=info["objective"]["value"],
        error=error,
        coverage=coverage,
        distinct=distinct,
        **reported,
    )
