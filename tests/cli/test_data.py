"""Files as NumPy writes them reach the model unchanged. A model with no unknowns echoes its data."""

import hashlib
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import PROGRAM, Array, error_of, fit, run, write_arrays, write_model, write_table
from numpy.testing import assert_array_equal

CUBE = np.random.default_rng(0).normal(size=(5, 4, 3))


def echo_model(rank: int) -> Path:
    dims = ", ".join("ABC"[:rank])
    return write_model(f"dim {dims}\ndata x[{dims}]: real\noutput seen = x\n")


def assert_read(expected: Array, *arguments: object) -> None:
    assert_array_equal(fit(echo_model(expected.ndim), *arguments)["seen"], expected.astype(float))


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "<i4", ">i8", "u8", "f2", ">f4", ">f8", "g"])
def test_numeric_types_in_fortran_order(dtype: str) -> None:
    values = np.asfortranarray((20 * np.abs(CUBE[0])).astype(dtype))
    np.save("x.npy", values)
    assert_read(values, "x=x.npy")


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("", CUBE),
        (".T", CUBE.T),
        ("[:,:,0]", CUBE[:, :, 0]),
        ("[-1, 1:99]", CUBE[-1, 1:99]),
        ("[3:0:-2,...,1].T", CUBE[3:0:-2, ..., 1].T),
        (".T[::2][1,:,-4:-1]", CUBE.T[::2][1, :, -4:-1]),
    ],
)
def test_slices_of_a_compressed_archive(suffix: str, expected: Array) -> None:
    np.savez_compressed("packed.npz", Cube=CUBE, notes=np.array([{}], dtype=object))
    assert_read(expected, f"x=packed.npz:cube{suffix}")


def test_a_pickle_is_refused_only_when_needed() -> None:
    path = write_arrays(x=np.array([1.0, "a"], dtype=object), y=CUBE[0, 0])
    assert "pickled" in error_of("check", echo_model(1), path)
    assert_read(CUBE[0, 0], f"x={path}:y")


@pytest.mark.parametrize("style", ["%.18e", "%.17g", "%.6f"])
def test_text_rounds_as_numpy_reads_it(style: str) -> None:
    random = np.random.default_rng(1)
    values = random.normal(size=(8000, 5)) * 10.0 ** random.integers(-8, 9, size=(8000, 5))
    np.savetxt("x.csv", values, fmt=style, delimiter=",")
    assert_read(np.loadtxt("x.csv", delimiter=","), "x=x.csv")


def test_a_pipe_is_read_like_a_file() -> None:
    command = [str(PROGRAM), "fit", str(echo_model(1)), "/dev/stdin", "-o", "piped"]
    subprocess.run(command, input=b"x\n1.5\n2.5\n", capture_output=True, check=True)
    with np.load("piped/values.npz") as values:
        assert_array_equal(values["seen"], [1.5, 2.5])


def test_labels_join_across_formats() -> None:
    model = write_model(
        "dim Obs, Group\ndata group[Obs]: Group\ndata age[Group]: real\n"
        "output seen[i in Obs] = age[group[i]]\n"
    )
    rows = write_table(group=[308.0, 7.0, 308.0, 0.1])
    for labels in np.array([7, 0.1, 9, 308], dtype="f4"), np.array(["7", "0.1", "é", "308"]):
        ages = write_arrays(Group=labels, age=[20, 30, 40, 10])
        assert_array_equal(fit(model, rows, ages)["seen"], [10, 20, 10, 30])
    assert_array_equal(fit(model, rows, ages, "--take", "Group=0.1,308")["seen"], [10, 10, 30])


def test_one_run_reports_every_bad_variable() -> None:
    model = write_model("dim N\ndata k[N]: count\ndata s[N]: positive\noutput both = k * s\n")
    table = write_table(k=[1, -1], s=[0, 2])
    said = error_of("check", model, table)
    for part in f"{model}:2:", f"{table}, row 3, column 1", "is -1", f"{model}:3:", "row 2, column 2":
        assert part in said
    assert "no data were given for s" in error_of("check", model, f"k={table}:k")
    assert "malformed slice" in error_of("check", model, f"k={table}:k[a]", status=2)
    run("check", model, table, "--take", "N=0:1", f"s={table}:k")


def test_a_fit_records_the_hash_of_a_large_file() -> None:
    np.save("x.npy", np.arange(300_000.0))
    info = fit(echo_model(1), "x=x.npy", "--take", "A=0:2").info
    assert hashlib.sha256(Path("x.npy").read_bytes()).hexdigest() in json.dumps(info)


def test_saved_values_do_not_depend_on_the_clock(monkeypatch: pytest.MonkeyPatch) -> None:
    model, data = echo_model(3), write_arrays(x=CUBE)
    saved = []
    for zone in "UTC0", "EAST-9":
        monkeypatch.setenv("TZ", zone)
        saved.append((fit(model, data).path / "values.npz").read_bytes())
    assert saved[0] == saved[1]
