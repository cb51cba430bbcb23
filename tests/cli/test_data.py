"""Files as other programs write them reach the model unchanged. A model with no unknowns echoes its data."""

import hashlib
import json
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from harness import PROGRAM, Array, error_of, fit, run, run_json, write_arrays, write_model, write_table
from numpy.testing import assert_allclose, assert_array_equal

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


RECORDING = """dim Neuron, Bin, Trial
data Y[Neuron, Bin]: count
data time[Bin]: real
data trial[Bin]: Trial
output counts = Y
output clock = time
output owner[t in Bin] = 1 * trial[t]
"""
RASTER = "dim Neuron, Bin\ndata Y[Neuron, Bin]: count\noutput counts = Y\nobserve Y[n, t] ~ poisson(1)\n"


def labels_of(path: Path, dim: str) -> list[str]:
    labels: list[str] = json.loads((path / "labels.json").read_text())[dim]
    return labels


@pytest.mark.parametrize("compressed", [False, True])
def test_matlab_arrays(compressed: bool) -> None:
    counts = (CUBE[0] > 0.5) * np.arange(1, 4)
    arrays = {"cube": CUBE, "s": {"x": counts.astype("i2")}, "thin": scipy.sparse.csc_matrix(1.0 * counts)}
    scipy.io.savemat("a.mat", arrays | {"z": [1j]}, do_compression=compressed)
    assert_read(CUBE, "x=a.mat:cube")
    assert_read(counts, "a.mat")
    assert_read(counts, "x=a.mat:thin")
    assert "complex" in error_of("check", echo_model(1), "x=a.mat:z")
    Path("cut.mat").write_bytes(Path("a.mat").read_bytes()[:400])
    assert "cut short" in error_of("check", echo_model(3), "x=cut.mat:cube")


def test_matlab_4_and_7_3() -> None:
    header = np.array([1000, 4, 3, 0, 2], ">i4").tobytes() + b"x\0"
    Path("old.mat").write_bytes(header + CUBE[0].astype(">f8").tobytes("F"))
    assert_read(CUBE[0], "old.mat")
    Path("cut.mat").write_bytes(Path("old.mat").read_bytes()[:-8])
    assert "cut short" in error_of("check", echo_model(2), "cut.mat")
    for head in [0, 1, 1, 0, 2**31 - 1], [2, 2**30, 0, 0, 10]:  # a long name, and many sparse entries
        Path("vast.mat").write_bytes(np.array(head, "<i4").tobytes() + bytes(10))
        assert error_of("show", "vast.mat").endswith("cut short\n")  # before matio allocates for them
    scipy.io.savemat(
        "mixed.mat", {"u": "text", "v": [1j], "w": scipy.sparse.eye(3), "x": CUBE[0]}, format="4"
    )
    assert_read(CUBE[0], "mixed.mat")
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file.create_dataset("x", data=CUBE.T, compression="gzip").attrs["MATLAB_class"] = np.array(
            "double", "S8"
        )
    with Path("a.mat").open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_read(CUBE, "a.mat")


@pytest.mark.parametrize("lengths", [(6, 6, 6), (6, 9, 4)])
def test_a_struct_array_of_trials(lengths: tuple[int, ...]) -> None:
    trials = [np.random.default_rng(n).poisson(1, (4, length)) for n, length in enumerate(lengths)]
    rows = list(zip(["é", "b", "c"], trials, strict=True))
    scipy.io.savemat("a.mat", {"dat": np.array(rows, dtype=[("name", "O"), ("spikes", "O")])})
    got = fit(write_model(RECORDING), "Y=a.mat:dat.spikes")
    assert_array_equal(got["counts"], np.hstack(trials))
    assert_array_equal(got["clock"], np.hstack([np.arange(length) for length in lengths]))
    assert_array_equal(got["owner"], np.repeat([0, 1, 2], lengths))
    got = fit(write_model(RECORDING), "Y=a.mat:dat.spikes", "trial=a.mat:dat.name", "--bin", 2)
    assert_array_equal(got["counts"], np.hstack([trial[:, :-1:2] + trial[:, 1::2] for trial in trials]))
    assert_array_equal(got["clock"], np.hstack([np.arange(1, length, 2) for length in lengths]))
    assert labels_of(got.path, "Trial") == ["é", "b", "c"]


def test_hdf5_and_json() -> None:
    with h5py.File("a.h5", "w") as file:
        file["run/x"], file["run/A"] = CUBE.astype(">f4"), ["é", "b", "c", "d", "e"]
    assert_read(CUBE.astype("f4")[1:3], "a.h5", "--take", "A=b,c")
    assert_read(CUBE.astype("f4")[0], "x=a.h5:/run/x[0]")
    Path("a.json").write_text(json.dumps({"A": 5, "x": CUBE.tolist(), "ragged": [[1], [2, 3]]}))
    assert_read(CUBE, "a.json")
    assert "differ in length" in error_of("check", echo_model(2), "x=a.json:ragged")
    listed = run_json("show", "a.h5")["arrays"]
    assert [(item["name"], item["shape"]) for item in listed] == [("run/A", [5]), ("run/x", [5, 4, 3])]
    assert "5 labels: 'é'" in run("show", "a.h5").stdout


def test_spike_times_from_every_format() -> None:
    random = np.random.default_rng(2)
    trains = [np.sort(random.uniform(3, 5, count)) for count in (40, 25, 60)]
    expected = np.array([np.histogram(train, np.linspace(3, 5, 9))[0] for train in trains])
    spikes = {"t": np.hstack(trains)[::-1], "unit": np.repeat([2, 9, 10], [40, 25, 60])[::-1]}
    with h5py.File("a.nwb", "w") as file:
        file["units/spike_times"] = np.hstack(trains)
        file["units/spike_times_index"], file["units/id"] = [40, 65, 125], [2, 9, 10]
    model = write_model(RASTER + "data time[Bin]: real\noutput clock = time\n")
    for source in f"Y={write_table(**spikes)}:t,unit", f"Y={write_arrays(**spikes)}:t,unit", "a.nwb":
        got = fit(model, source, "--bin", 0.25)
        assert_array_equal(got["counts"], expected)
        assert_allclose(got["clock"], 3.125 + 0.25 * np.arange(8))
        assert labels_of(got.path, "Neuron") == ["2", "9", "10"]
    assert "do not fit in memory" in error_of("check", model, "a.nwb", "--bin", 1e-12)


def test_spikes_on_edges_and_in_trials() -> None:
    table = write_table(t=[0.3, 0.1, 0.29, 0.0], unit=list("abaa"), trial=[1, 1, 1, 2])
    got = fit(write_model(RECORDING), f"Y={table}:t,unit,trial", "--bin", 0.1)
    assert_array_equal(got["counts"], [[0, 1, 1, 1], [1, 0, 0, 0]])
    assert_array_equal(got["owner"], [0, 0, 0, 1])


def test_dates_are_days() -> None:
    texts = ["1958-03-29", "2024-02-29T06:00:30.5", "2024-03", "2024-03-01 12:00"]
    dates = np.array(texts, dtype="datetime64[ms]")
    for data in write_table(x=texts), write_arrays(x=dates):
        assert_allclose(fit(echo_model(1), data)["seen"], dates.astype(float) / 86400e3, rtol=1e-15)
    assert_read(np.array([0.5, 1]), write_table(x=["1970-01-01T14:00+02:00", "1970/1/2"]))
    for spelled in (
        ["02/01/1970", "14/02/1970 18:00"],
        ["1/2/1970 12:00 AM", "2/14/1970 6:00:00 PM"],
        ["2.1.1970", "14.02.1970 18:00"],
        ["Jan 2, 1970", "14-Feb-1970 18:00:00"],
    ):
        assert_read(np.array([1, 44.75]), write_table(x=spelled, y=[1, 2]))
    assert "row 3" in error_of("check", echo_model(1), write_table(x=["13/01/2024", "01/13/2024"], y=[1, 2]))
    assert "not a number" in error_of(
        "check", echo_model(1), write_table(x=["13/01/24", "14/01/24"], y=[1, 2])
    )
    assert "year first" in error_of(
        "check", echo_model(1), write_table(x=["01/02/2024", "02/02/2024"], y=[1, 2])
    )
    assert "row 3" in error_of("check", echo_model(1), write_table(x=["2023-02-28", "2023-02-30"], y=[1, 2]))


GROUPS = """dim Obs, Group
data group[Obs]: Group
data y[Obs]: real
latent effect[Group] ~ normal(0, 1)
observe y[i] ~ normal(effect[group[i]], 1)
"""


def test_values_from_a_file_match_by_label() -> None:
    model = write_model(GROUPS.replace("latent effect[Group] ~ normal(0, 1)", "param effect[Group]: real"))
    data, values = (
        write_table(group=[7, 3, 7], y=[1, 2, 3]),
        write_table(Group=[3, 5, 7], effect=[30, 50, 70]),
    )
    for source in str(values), f"{values}:effect":
        assert_array_equal(fit(model, data, effect=source)["effect"], [70, 30])


def test_folds_of_a_factor_hold_out_its_rows() -> None:
    data = write_table(group=list("abab"), y=[1, 2, 3, 5])
    answer = run_json("select", write_model(GROUPS), data, "--folds", 2, "--along", "Group")
    assert answer["points"] == 4
    assert_allclose(answer["rows"][0]["test"], fit(write_model(GROUPS), data).objective)


def test_nwb_series_come_in_their_units_with_their_times() -> None:
    raw = np.arange(6, dtype=np.int16).reshape(3, 2)
    with h5py.File("a.nwb", "w") as file:
        file["lfp/data"], file["lfp/starting_time"], file["lfp/channel_conversion"] = raw, 10.0, [1, 4.0]
        file["lfp/data"].attrs.update(conversion=0.5, offset=-1.0)
        file["lfp/starting_time"].attrs["rate"] = np.float32(4)
        file["eye/timestamps"], file["hand/timestamps"] = [1.0, 3], h5py.SoftLink("/eye/timestamps")
    assert_read(raw * 0.5 * [1, 4] - 1, "x=a.nwb:lfp/data")
    assert_read(np.array([10, 10.25, 10.5]), "x=a.nwb:lfp/timestamps")
    assert_read(np.array([1, 3]), "x=a.nwb:hand/timestamps")


def test_sizes_that_a_matlab_file_does_not_hold_are_refused() -> None:
    scipy.io.savemat("a.mat", {"x": np.array([[1.0, 2], "text"], dtype=object)})
    whole = Path("a.mat").read_bytes()
    for place in 162, 166, 210, 214:  # the third byte of each size of the cell array, and of its first cell
        Path("a.mat").write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        assert "damaged" in error_of("show", "a.mat")
    scipy.io.savemat(
        "a.mat", {"x": np.random.default_rng(0).integers(0, 256, 5000, np.uint8)}, do_compression=True
    )
    damaged = bytearray(Path("a.mat").read_bytes())
    damaged[-20] ^= 1
    Path("a.mat").write_bytes(damaged)
    assert "damaged" in error_of("check", echo_model(1), "a.mat")


@pytest.mark.parametrize("kind", ["u1", "i2", "f2", "?"])
def test_a_fit_keeps_narrow_data_narrow(kind: str) -> None:
    x = (np.arange(12).reshape(4, 3) % 5).astype(kind)
    model = write_model("""
        dim A, B
        data x[A, B]: count
        param rate: positive
        observe x[a, b] ~ poisson(rate)
    """)
    got = fit(model, write_arrays(x=x))
    with np.load(got.path / "data.npz") as saved:
        assert saved["x"].itemsize == x.itemsize
        assert_array_equal(saved["x"], x)
    scored = run_json("score", got.path, write_arrays(x=np.zeros((1, 3))), "--along=A")
    assert scored["value"] == pytest.approx(-3 * x.astype(float).mean(), abs=1e-4)


@pytest.mark.parametrize("labels", [[7, 0, 7, 3], [7.0, 0.0, 7.0, 3.0], [7, -1, 7, 2**60], [7, 0.5, 7, 3]])
def test_numbers_as_labels_come_in_order_of_appearance(labels: list[float]) -> None:
    model = write_model("""
        dim Row, Group
        data group[Row]: Group
        output place[i in Row] = sum(if group[i] == g then g else 0 for g in Group)
    """)
    got = fit(model, write_arrays(group=np.array(labels)))
    assert_array_equal(got["place"], [0, 1, 0, 2])
    names = json.loads((got.path / "labels.json").read_text())["Group"]
    assert list(map(float, names)) == [labels[0], labels[1], labels[3]]


def test_threads_read_compute_and_write_a_large_table_whole() -> None:
    x = np.random.default_rng(0).normal(size=(3, 800_001))
    np.save("x.npy", x)
    model = write_model("""
        dim A, B
        data x[A, B]: real
        output turned[b in B, a in A] = x[a, b]
    """)
    got = fit(model, "x=x.npy", "--threads=3")
    assert_array_equal(got["turned"], x.T)
    with np.load(got.path / "data.npz") as saved:
        assert_array_equal(saved["x"], x)
