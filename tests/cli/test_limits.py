"""What a stranger's model, data or fit cannot do: read other files, run code, or use up the machine."""

import io
import os
import pickle
import re
import resource
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import PROGRAM, error_of, fit, run, write_arrays, write_model
from scipy.io import savemat
from test_rule_pitfalls import RULES

MEAN = "dim N\ndata y[N]: real\nparam level: real\nobserve y[n] ~ normal(level, 1)\n"
SECRET = "password: swordfish\n"
SANITIZED = b"__asan_init" in PROGRAM.read_bytes()


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    if not SANITIZED:  # the sanitizer maps terabytes
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def refusal(*arguments: object) -> str:
    """What a command says, in 1 GB and 10 seconds of processor time."""
    call = [str(word) for word in (PROGRAM, *arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # OpenBLAS maps a buffer for each as it loads
    done = subprocess.run(call, capture_output=True, text=True, preexec_fn=cap, env=environment)
    assert done.returncode == 1, done.stderr[-2000:]
    assert len(done.stderr) < 20_000
    return done.stderr


def doubling(first: str, step: str, last: str, count: int = 60) -> str:
    return first + "".join(step.format(i + 1, i) for i in range(count)) + last.format(count)


MODELS = {
    "brackets": ("let a = " + "(" * 10**5 + "1" + ")" * 10**5, "nested"),
    "signs": ("let a = " + "-" * 10**5 + "1", "nested"),
    "terms": ("let a = 1" + " + 1" * 10**5, "nested"),
    "blocks": ("fn f(x) {\n" * 10**4, "error"),
    "names": (doubling("", "let a{1} = a{0} + 1\n", "let a{} = 1", 10**4), "2000"),
    "calls": (
        doubling(
            "fn f0(x) = sin(x)\n", "fn f{0}(x) = f{1}(x + 1) * f{1}(2 * x)\n", MEAN + "let b = f{}(level)"
        ),
        "expand",
    ),
    "concat": (doubling("let a0 = [1 for i in 1e9]\n", "let a{0} = concat(a{1}, a{1})\n", ""), "items"),
    "file": ("#" * 2**23, "larger than 4 MB"),
    "size": ("dim K = 1e10\nparam w[K]: real", "1000000000"),
    "axes": ("dim K = 2\nparam w[K, K, K, K, K, K, K, K, K]: real", "8"),
    "cells": ("dim K = 1e9\nparam w[K, K, K]: real ~ normal(0, 1)", "GB"),
    "output": ("dim K = 1e6\noutput grid[i in K, j in K] = sin(i * j)", "GB"),
    "constant": ("dim K = 1e5\ndim L = sum(sin(i * j) for i in K, j in K)", "spans more than"),
    "work": ("dim K = 1e9\noutput total = sum(sin(i * j) for i in K, j in K)", "operations"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit(name: str) -> None:
    text, words = MODELS[name]
    assert words in refusal("fit", write_model(text), *[write_arrays(y=[1, 2])] * ("data y" in text))


def test_too_many_imports() -> None:
    for number in range(300):
        Path(f"{number}.tacit").write_text(f'import "{number + 1}.tacit"')
    assert "at most 256 files" in refusal("check", "0.tacit")


def write_zeros_npz(path: Path, cells: int) -> None:
    """The archive's directory claims the whole array, though only its start is there."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (cells,)})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("y.npy", header.getvalue() + bytes(10**6))
        archive.getinfo("y.npy").file_size = len(header.getvalue()) + cells


def write_zeros_hdf5(path: Path, cells: int) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("y", (cells,), "u1", chunks=(10**6,), compression="gzip")


def write_zeros_matlab(path: Path, cells: int) -> None:
    if SANITIZED:
        pytest.skip("its zeros are all there, so it needs a cap on memory")
    savemat(str(path), {"y": np.zeros(cells, "u1")}, appendmat=False, do_compression=True)


@pytest.mark.parametrize("write", [write_zeros_npz, write_zeros_hdf5, write_zeros_matlab])
def test_an_archive_is_refused_before_it_is_unpacked(write: Callable[[Path, int], None]) -> None:
    write(Path("small"), 10**12 if SANITIZED else 10**8)  # its bytes would fit, but not as float64
    assert "it unpacks to" in refusal("fit", write_model(MEAN), "small")


def test_deep_json() -> None:
    Path("deep.json").write_text('{"y": ' + "[" * 10**6)
    assert "depth" in refusal("show", "deep.json")


@pytest.mark.parametrize("name", [name for name, rule in RULES.items() if "[K" in rule.model])
def test_results_that_cannot_fit_are_refused_before_the_search(name: str) -> None:
    size = 10**9 if SANITIZED else 10**7
    data = RULES[name].data(1000) | {"Y": np.ones((1000, 1000))}
    assert "results take at least" in refusal("fit", *RULES[name].arguments(**data), f"--set=K={size}")


@pytest.mark.skipif(SANITIZED, reason="it needs a cap on memory")
@pytest.mark.parametrize("name", ["gaussian", "separate", "sites", "inducing", "factorised", "training"])
def test_a_plan_too_large_is_refused(name: str) -> None:
    """The data and the results fit, but the work does not."""
    model, data = RULES[name].arguments(**RULES[name].data(5000))
    text = model.read_text().replace("matern32", "rbf").replace("[4]", "[9000, 9000]")
    model.write_text(re.sub(r"inducing\(\d\)", "inducing(5000)", text))
    said = refusal("fit", model, data)
    assert "GB" in said
    assert name == "training" or "inducing(" in said


@pytest.mark.parametrize("name", ["secret", ".ssh/key", "link.tacit"])
def test_an_import_that_is_no_model_is_never_quoted(name: str) -> None:
    Path(".ssh").mkdir()
    for path in "secret", ".ssh/key":
        Path(path).write_text(SECRET)
    Path("link.tacit").symlink_to("secret")
    model = write_model(f'import "{name}"\n' + MEAN)
    for said in error_of("check", model), error_of("tex", model), error_of("check", "link.tacit"):
        assert "does not hold a model" in said
        assert "swordfish" not in said
    Path("secret").write_text("# " + SECRET)
    assert "does not hold a model" in error_of("check", write_model('import "secret"'))


def test_an_import_is_a_file_in_the_folder() -> None:
    os.mkfifo("pipe.tacit")
    Path("parts.txt").write_text(MEAN)
    assert "not a file" in refusal("check", write_model('import "pipe.tacit"'))
    for name in Path("parts.txt").resolve(), f"../{Path.cwd().name}/parts.txt":
        assert "model's folder" in error_of("check", write_model(f'import "{name}"'))
    run("check", write_model('import "parts.txt"'))


def test_an_option_reads_no_file() -> None:
    data = write_arrays(y=[1, 2])
    for start in f"level={write_arrays(salary=7)}:salary", fit(write_model(MEAN), data).path:
        got = fit(write_model(f'{MEAN}option init = "{start}"'), data)
        assert "may read no file" in " ".join(got.info["warnings"])
        assert not (got.path / "starts.npz").exists()
    assert (fit(write_model(f'{MEAN}option init = "level=1.5"'), data).path / "starts.npz").exists()


INDEXED = "dim N\ndim K = 3\ndata y[N]: real\nparam w[K]: real\n"


@pytest.mark.parametrize("kind", ["count", "K", "binary", "real"])
def test_an_index_from_the_data_is_refused_outside_its_array(kind: str) -> None:
    model = write_model(INDEXED + f"data at[N]: {kind}\nobserve y[n] ~ normal(w[at[n]], 1)")
    said = error_of("fit", model, write_arrays(y=np.ones(5), at=[0, 1, 3, 10**9, 7]))
    assert "not a position" in said or "npz:at" in said


def test_a_guarded_index_reads_nothing_outside() -> None:
    """The branch that is not taken is computed too, in vector lanes."""
    at = np.tile([0, 1, 2], 500)
    text = INDEXED + "data at[N]: K\nobserve y[n] ~ normal(if at[n] < 1 then w[at[n] * 1e9] else 0, 1)"
    assert fit(write_model(text), write_arrays(y=at + 4, at=at))["w"][0] == pytest.approx(4, abs=1e-4)


def test_an_index_from_a_flag_or_a_fit_is_checked() -> None:
    arguments = RULES["assignment"].arguments()
    for flag in "--set", "--init":
        assert "z" in error_of("fit", *arguments, flag, "z=1000000")
    saved = fit(*arguments)
    write_arrays(**(saved.values | {"z": saved["z"] + 10**6})).replace(saved.path / "values.npz")
    assert "impossible value" in error_of("score", saved.path, arguments[1])


class Payload:
    def __reduce__(self) -> tuple[Callable[[str], None], tuple[str]]:
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("member", ["values.npz", "data.npz"])
def test_a_fit_holds_no_code_and_no_pickle_is_loaded(member: str) -> None:
    saved = fit(write_model(MEAN), new := write_arrays(y=[1, 2]))
    assert {path.suffix for path in saved.path.iterdir()} == {".json", ".npz", ".csv", ".tacit"}
    with np.load(saved.path / member) as archive:
        arrays = dict(archive) | dict.fromkeys(["y", "level"], np.array([Payload()]))
    write_arrays(**arrays).replace(saved.path / member)
    assert "pickled" in error_of("score", saved.path, new)
    Path("bare.pkl").write_bytes(pickle.dumps(Payload()))
    error_of("fit", write_model(MEAN), "y=bare.pkl")
    assert not Path("unpickled").exists()
