"""GENE FOLDER: compiles hierarchical_gp.stan in FOLDER and takes one iteration. Prints the seconds that took.

It uses the precompiled header, which conda-forge's package turns off, and builds that first if need be."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def main() -> None:
    time_, replicate, expression = np.loadtxt(sys.argv[1], str, delimiter=",", skiprows=1, unpack=True)
    folder = Path(tempfile.mkdtemp(dir=sys.argv[2]))
    data = {
        "Obs": len(time_),
        "time": time_.astype(float).tolist(),
        "same_replicate": (replicate[:, None] == replicate).astype(int).tolist(),
        "expression": expression.astype(float).tolist(),
    }
    (folder / "data.json").write_text(json.dumps(data))
    shutil.copy(Path(__file__).with_name("hierarchical_gp.stan"), folder / "model.stan")
    make = ["make", "-C", os.environ["CMDSTAN"], "PRECOMPILED_HEADERS=true"]
    header = subprocess.check_output([*make, "-s", "print-PRECOMPILED_MODEL_HEADER"], text=True).split()[-1]
    subprocess.run([*make, header], check=True)
    began = time.perf_counter()
    subprocess.run([*make, folder / "model"], check=True)
    subprocess.run([folder / "model", "optimize", "iter=1", "data", "file=data.json"], cwd=folder, check=True)
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main()
