"""Drives the program that the TACIT environment variable names. Files go in the working folder."""

import csv
import io
import json
import math
import os
import pty
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "models"
PROGRAM = Path(os.environ.get("TACIT", ROOT / "build" / "tacit")).resolve()

Array = NDArray[Any]


@dataclass(frozen=True)
class Fit:
    """A saved fit or prediction. Index it by a name in values.npz."""

    path: Path
    info: dict[str, Any]
    values: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.values[name]

    @property
    def objective(self) -> float:
        return float(self.info["objective"]["value"])

    @property
    def trace(self) -> Array:
        """The objective at each iteration."""
        rows = parse_csv((self.path / "trace.csv").read_text())
        return np.array([float(row["objective"]) for row in rows])


def fresh_path(stem: str, suffix: str = "") -> Path:
    """A name that nothing in the working folder has."""
    number = 1
    while (path := Path(f"{stem}{number}{suffix}")).exists():
        number += 1
    return path


def write_model(text: str) -> Path:
    path = fresh_path("model", ".tacit")
    path.write_text(text, encoding="utf-8")
    return path


def write_arrays(**arrays: Any) -> Path:
    path = fresh_path("arrays", ".npz")
    np.savez(path, **arrays)
    return path


def write_table(**columns: ArrayLike) -> Path:
    """A CSV with a header, in which NaN is an empty cell."""
    path = fresh_path("table", ".csv")
    cells = [np.asarray(column).tolist() for column in columns.values()]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in zip(*cells, strict=True):
            writer.writerow("" if isinstance(cell, float) and math.isnan(cell) else cell for cell in row)
    return path


def parse_csv(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text)))


def run(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs the program, which must exit with `status`."""
    command = [str(word) for word in (PROGRAM, *arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, timeout=600)
    assert done.returncode == status, f"{' '.join(command)}\n{done.stderr}"
    return done


def run_json(*arguments: object) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(run(*arguments, "--json").stdout)
    return result


def error_of(*arguments: object, status: int = 1) -> str:
    """What a command that must fail says."""
    done = run(*arguments, status=status)
    assert done.stdout == ""
    return done.stderr


def set_flags(settings: Mapping[str, object]) -> list[str]:
    """A --set for each item; numbers and arrays keep every digit."""
    texts = {
        name: value if isinstance(value, str) else json.dumps(np.asarray(value).tolist())
        for name, value in settings.items()
    }
    return [f"--set={name}={text}" for name, text in texts.items()]


def load_fit(path: Path) -> Fit:
    with np.load(path / "values.npz") as archive:
        values = {name: archive[name] for name in archive.files}
    assert [name for name, value in values.items() if not np.isfinite(value).all()] == []
    return Fit(path, json.loads((path / "fit.json").read_text(encoding="utf-8")), values)


def fit(model: Path | str, *arguments: object, **settings: object) -> Fit:
    """Fits a model file, or the one of that name in models/. Keywords become --set."""
    source = model if isinstance(model, Path) else MODELS / f"{model}.tacit"
    path = fresh_path("fit")
    run("fit", source, *arguments, *set_flags(settings), "-o", path)
    return load_fit(path)


def given_params(fitted: Fit) -> Fit:
    """The same fit with its params held where they ended, so that its sds leave out their uncertainty."""
    params = [entry["name"] for entry in fitted.info["values"] if entry["kind"] == "param"]
    settings = fitted.info["set"] | {name: fitted[name] for name in params}
    return fit(fitted.path / "model.tacit", *fitted.info["data"], "--init", fitted.path, **settings)


def interrupted_fit(number: signal.Signals, cue: bytes, *arguments: object) -> Fit:
    """Fits into `cut`, and signals once the progress bar shows `cue`, when there is something to save."""
    reader, terminal = pty.openpty()
    call = [str(word) for word in (PROGRAM, "fit", *arguments, "-o", "cut")]
    with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while cue not in shown:
            shown += os.read(reader, 4096)
        process.send_signal(number)
    os.close(reader)
    assert process.returncode == 0
    return load_fit(Path("cut"))


def predict(fitted: Fit, *arguments: object) -> Fit:
    path = fresh_path("prediction")
    run("predict", fitted.path, *arguments, "-o", path)
    return load_fit(path)


def simulate(source: Path, *arguments: object, **settings: object) -> dict[str, Array]:
    path = fresh_path("drawn", ".npz")
    run("simulate", source, *arguments, *set_flags(settings), "-o", path)
    with np.load(path) as archive:
        return dict(archive)


def score(fitted: Fit, *arguments: object) -> float:
    return float(run_json("score", fitted.path, *arguments)["value"])
