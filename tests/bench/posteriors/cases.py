"""A posterior: its Tacit model and reference in one folder, and its Stan program and data in posteriordb."""

import csv
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

REFERENCE = ".reference.csv"
# Any other case bears its name in posteriordb.
POSTERIORDB_NAMES = {
    "bym2": "traffic_accident_nyc-bym2_offset_only",
    "capture_recapture": "Mh_data-Mh_model",
    "irt_2pl": "irt_2pl-irt_2pl",
}
# The hidden Markov models' transition matrices. Other variables have one name in both languages.
STAN_NAMES = {"move": "theta"}


@dataclass(frozen=True)
class Moments:
    """The reference for one cell of a variable, counted from 0 with the last index varying fastest."""

    name: str
    cell: int
    mean: float
    sd: float


@dataclass(frozen=True)
class Case:
    folder: Path
    name: str

    def file(self, suffix: str) -> Path:
        return self.folder / (self.name + suffix)

    def reference(self) -> list[Moments]:
        with self.file(REFERENCE).open() as file:
            rows = list(csv.DictReader(file))
        return [Moments(row["name"], int(row["index"]), float(row["mean"]), float(row["sd"])) for row in rows]

    def variables(self) -> dict[str, str]:
        """Stan's name for each variable that the reference reports."""
        return {row.name: STAN_NAMES.get(row.name, row.name) for row in self.reference()}

    def stan_files(self, checkout: Path) -> dict[str, bytes]:
        database = checkout / "posterior_database"
        name = POSTERIORDB_NAMES.get(self.name, self.name)
        entry = json.loads((database / f"posteriors/{name}.json").read_text())
        with zipfile.ZipFile(database / f"data/data/{entry['data_name']}.json.zip") as archive:
            data = archive.read(f"{entry['data_name']}.json")
        program = (database / f"models/stan/{entry['model_name']}.stan").read_bytes()
        return {"model.stan": program, "data.json": data}


def cases_in(folder: Path) -> list[Case]:
    return [Case(folder, path.name.removesuffix(REFERENCE)) for path in sorted(folder.glob(f"*{REFERENCE}"))]
