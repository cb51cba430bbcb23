"""`plot` and `report`. Numbers are read back from an SVG's shapes, against the ticks that it shows."""

import base64
import json
import re
import struct
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import (
    MODELS,
    ROOT,
    Array,
    error_of,
    fit,
    fresh_path,
    run,
    run_json,
    write_arrays,
    write_model,
    write_table,
)

GENE = ROOT / "examples" / "gene.csv"
BLUE, ORANGE, GREY = (0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00), (0x77, 0x77, 0x77)
AWKWARD = ["<script>alert(1)</script>", "#u#(2281) & <b>", 'naïve "%s"']


class Figure:
    """An SVG. `shapes` needs it to have one panel, and gives the legend's key first."""

    def __init__(self, svg: bytes) -> None:
        self.root = ElementTree.fromstring(svg)
        self.texts = [element.text or "" for element in self.root.findall(".//{*}text")]

    def scale(self, axis: int) -> Array:
        """From the page to the data, as a polynomial."""
        ticks = []
        for element in self.root.findall(".//{*}text"):
            text = (element.text or "").replace("\N{MINUS SIGN}", "-")
            if re.fullmatch(r"-?[\d.]+", text) and element.get("text-anchor") == ("middle", "end")[axis]:
                ticks.append((float(re.findall(r"[\d.]+", element.attrib["transform"])[axis]), float(text)))
        page, data = np.transpose(ticks)
        return np.polyfit(page, data, 1)

    def shapes(self, ink: tuple[int, int, int] = BLUE) -> list[Array]:
        """The vertices of each shape of that colour, in the data's coordinates."""
        found = []
        for element in self.root.findall(".//{*}path"):
            colour = re.search(r"rgb\(([^)]*)\)", str(element.attrib))
            if (
                colour
                and tuple(round(2.55 * float(part.strip(" %"))) for part in colour[1].split(",")) == ink
            ):
                page = np.array(re.findall(r"-?[\d.]+", element.attrib["d"]), float).reshape(-1, 2)
                found.append(np.transpose([np.polyval(self.scale(axis), page[:, axis]) for axis in (0, 1)]))
        return found

    def centres(self, ink: tuple[int, int, int] = BLUE) -> Array:
        return np.array([(shape.min(0) + shape.max(0)) / 2 for shape in self.shapes(ink)])

    def heights(self) -> list[float]:
        return [shape[:, 1].max() for shape in self.shapes()]


def plot(*arguments: object) -> Figure:
    path = fresh_path("figure", ".svg")
    run("plot", *arguments, "-o", path)
    return Figure(path.read_bytes())


def test_a_curve_lies_in_its_band_against_its_grid() -> None:
    fitted = fit("pooled_gp", GENE)
    band, line = plot(fitted.path, "underlying").shapes()
    grid, mean, sd = fitted["grid"], fitted["underlying"], fitted["underlying.sd"]
    np.testing.assert_allclose(np.interp(grid, *line.T), mean, atol=2e-3)
    turn = band[:, 0].argmax() + 1
    np.testing.assert_allclose(np.interp(grid, *band[:turn].T), mean + 1.96 * sd, atol=2e-3)


def test_dots_take_the_colour_of_their_label() -> None:
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    group = np.array(["a", "b", "b"] * 4)
    figure = plot(write_table(x=x, y=y, group=group), "y", "--colour", "group", "--take", "group=b")
    np.testing.assert_allclose(figure.centres()[1:], np.c_[x, y][group == "b"], atol=2e-3)
    assert "b" in figure.texts and "a" not in figure.texts


def test_components_are_those_of_the_svd() -> None:
    samples = np.random.default_rng(1).normal(size=(50, 5)) * [1, 3, 1, 2, 1] + 4
    centred = samples - samples.mean(0)
    _, spread, axes = np.linalg.svd(centred, full_matrices=False)
    axes *= np.sign(axes[range(5), np.abs(axes).argmax(1)])[:, None]
    figure = plot(write_arrays(Y=samples.T), "Y", "--components", 2)
    np.testing.assert_allclose(figure.centres(), centred @ axes[:2].T, atol=5e-3)
    assert f"PC1 ({100 * spread[0] ** 2 / (spread**2).sum():.0f}%)" in figure.texts


def test_endings_and_counts() -> None:
    rng = np.random.default_rng(2)
    samples, counts = rng.normal(size=(200, 3)) * [2, 30, 5], rng.integers(0, 5, 300)
    path = write_arrays(Y=samples, counts=counts)
    np.testing.assert_allclose(
        plot(path, "Y.rms.log").heights(), np.log10((samples**2).mean(0)) / 2, atol=2e-3
    )
    row = plot(path, "Y.cov", "--take", "0=1", "--kind", "points").centres()[:, 1]
    np.testing.assert_allclose(row, np.cov(samples.T)[1], atol=0.5)
    np.testing.assert_allclose(plot(path, "counts").heights(), np.bincount(counts), atol=0.1)


def test_data_go_to_the_panel_of_their_label() -> None:
    fitted = fit("hierarchical_gp", GENE)
    new = write_table(time=[3, 9, 20], replicate=["D", "A", "D"], expression=[0.5, -3, 0.25])
    figure = plot(
        fitted.path, "curve", "--take", "Replicate=D", "--panels", "Replicate", "--with", f"{new}:expression"
    )
    np.testing.assert_allclose(figure.centres((0x22, 0x22, 0x22))[1:], [[3, 0.5], [20, 0.25]], atol=0.01)
    assert {f"Replicate {label}" for label in "ABCDE"} <= set(plot(fitted.path, "curve").texts)


def test_a_simulation_keeps_its_axes_apart_when_their_sizes_agree() -> None:
    run("simulate", fit("hierarchical_gp", GENE).path, "--draws", 5, "-o", "draws.npz")
    assert {"draw 4", "Replicate E", "grid"} <= set(plot("draws.npz", "curve").texts)


def test_a_colour_with_its_own_times_is_grey_outside_them() -> None:
    path = write_arrays(time=np.arange(50.0), Y=np.random.default_rng(3).normal(size=(50, 2)))
    other = write_table(clock=[9.5, 20.2, 29.5], side=["left", "right", "right"])
    figure = plot(path, "Y", "--kind", "scatter", "--colour", f"{other}:side", "--times", f"{other}:clock")
    assert [len(figure.centres(ink)) for ink in (BLUE, ORANGE, GREY)] == [5 + 1, 15 + 1, 30]


def test_the_json_of_select() -> None:
    data = write_arrays(x=np.random.default_rng(4).normal(size=(60, 2)))
    answer = run_json(
        "select", MODELS / "gaussian_mixture.tacit", data, "--over", "K=1..3", "--holdout", "Point=40:60"
    )
    Path("select.json").write_text(json.dumps(answer))
    expected = [[row["set"]["K"], row["test"]] for row in answer["rows"]]
    np.testing.assert_allclose(plot("select.json", "test").centres()[1:], expected, atol=0.02)


def test_the_model_of_means_fits_the_means() -> None:
    table = np.genfromtxt(GENE, delimiter=",", names=True)
    times = np.unique(table["time"])
    means = [table["expression"][table["time"] == time].mean() for time in times]
    pooled = fit("pooled_gp", write_table(time=times, expression=means))
    assert fit("gp_on_means", GENE).objective == pytest.approx(pooled.objective, abs=1e-5)


@pytest.mark.parametrize(
    "kind", ["line", "points", "scatter", "path", "density", "histogram", "image", "raster"]
)
def test_large_and_awkward_numbers_make_a_small_file(kind: str) -> None:
    walk = np.random.default_rng(5).normal(size=(100_000, 2)).cumsum(0)
    walk[::1000], walk[5], walk[:, 1] = np.nan, np.inf, walk[:, 1] * 1e12
    run("plot", write_arrays(Y=walk), "Y", "--kind", kind, "-o", "large.svg")
    assert Path("large.svg").stat().st_size < 500_000
    assert len(Figure(Path("large.svg").read_bytes()).texts) > 4


def test_formats_sizes_and_existing_files() -> None:
    run("plot", GENE, "expression", "--size", "4x2", "-o", "a.png")
    assert struct.unpack(">II", Path("a.png").read_bytes()[16:24]) == (1200, 600)
    Path("a.pdf").write_text("mine")
    assert "--force" in error_of("plot", GENE, "expression", "-o", "a.pdf", status=2)
    assert Path("a.pdf").read_text() == "mine"
    run("plot", GENE, "expression", "-o", "a.pdf", "--force")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert "cannot write" in error_of("plot", GENE, "expression", "-o", "absent/a.svg")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kind pie", "the kinds are line"),
        ("--kind image", "needs two axes"),
        ("--colour tissue", "no such axis or variable"),
        ("--take Gene=a", "no such axis or factor"),
        ("--size 1x1 --panels replicate", "too small"),
        ("--size wide", "such as 7x3.5"),
    ],
)
def test_a_wrong_flag_is_explained(flags: str, message: str) -> None:
    assert message in error_of("plot", GENE, "expression", *flags.split(), "-o", "a.svg", status=2)
    assert not Path("a.svg").exists()


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.figures: list[Figure] = []
        self.words: list[str] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        for source in (value or "" for name, value in attrs if name in {"src", "href"}):
            kind, content = source.split(",")
            assert kind == "data:image/svg+xml;base64"
            self.figures.append(Figure(base64.b64decode(content)))

    def handle_data(self, data: str) -> None:
        self.words.append(data)


def test_the_report_stands_alone_and_labels_stay_text() -> None:
    time = np.tile(np.arange(8.0), 3)
    noise = np.random.default_rng(6).normal(0, 0.1, 24)
    data = write_table(time=time, replicate=np.repeat(AWKWARD, 8), expression=np.sin(time) + noise)
    fitted = fit("hierarchical_gp", data)
    run("report", fitted.path, "-o", "report.html")
    page = Page(Path("report.html"))
    assert set(AWKWARD) <= set(page.words) and not page.tags & {"script", "b", "link"}
    assert any(set(AWKWARD) <= set(figure.texts) for figure in page.figures)
    assert "tacit plot DIR curve --with expression" in page.words
    assert (MODELS / "hierarchical_gp.tacit").read_text() in page.words
    assert fitted.info["files"][0]["sha256"] in "".join(page.words)
    assert "--force" in error_of("report", fitted.path, "-o", "report.html", status=2)
    assert run("plot", fitted.path, "curve", "--title", AWKWARD[1], "-o", "labels.pdf").stderr == ""


def test_a_short_latent_is_bars_and_not_a_curve_through_an_unordered_input() -> None:
    fitted = fit("eight_schools", write_table(y=[28, 8, 3, 7, 12], sigma=[15, 10, 16, 11, 9]))
    np.testing.assert_allclose(plot(fitted.path, "theta").heights(), fitted["theta"], atol=0.02)


def test_the_report_has_the_equations_as_they_were_set() -> None:
    model = write_model(
        'dim N\ndim G = ["<b>", "&"]\nconst power = 2\ndata y[N]: real\nparam tau[G]: positive = 1\n'
        'observe y[n] ~ normal(0, sqrt(tau["<b>"]^power / tau["&"])) where n < 9'
    )
    run("report", fit(model, write_table(y=[1, 2]), power=3).path, "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    table = ElementTree.fromstring(page[page.index("<table>") : page.index("</table>")] + "</table>")
    rows = ["".join(row.itertext()).replace(" ", "") for row in table]
    assert "power=3(set)" in rows and "n<9" in rows[-1]
    numerator = table.find(".//msqrt/mfrac/mrow/msubsup")
    assert numerator is not None
    assert ["".join(part.itertext()) for part in numerator] == ["τ", "“<b>”", "power"]


@pytest.mark.parametrize(
    ("first", "minutes", "label"),
    [("2019-11-20", 43200, "2021-01"), ("2024-02-27", 360, "2024-02-29"), ("2024-03-01T10:00", 4, "11:00")],
)
def test_dates_are_drawn_as_dates(first: str, minutes: int, label: str) -> None:
    dates = np.datetime64(first, "s") + 60 * minutes * np.arange(21)
    y = np.sin(np.arange(21) / 3) + np.resize([0.1, -0.1], 21)
    table = write_table(x=dates.astype(str), y=y)
    for figure in plot(fit("gp_regression", table).path, "curve"), plot(write_arrays(x=dates, y=y), "y"):
        ticks = [text for text in figure.texts if re.match(r"\d\d+[-:]", text)]
        assert len(ticks) >= 2 and label in ticks
    assert f"dates from {first}" in run("show", table).stdout


def test_the_band_of_a_positive_curve_is_skewed() -> None:
    model = write_model("""
        dim N
        dim Grid = 40
        data y[N]: real
        latent f ~ gp(rbf(1, 3))
        output grid = linspace(0, 9, Grid)
        output rate[j in Grid] = exp(f(grid[j]))
        observe y[i] ~ normal(f(i), 1)
    """)
    fitted = fit(model, write_arrays(y=[0, 1, 0.5]))
    band, _ = plot(fitted.path, "rate").shapes()
    turn = band[:, 0].argmax() + 1
    np.testing.assert_allclose(np.interp(fitted["grid"], *band[:turn].T), fitted["rate.high"], atol=0.02)
    assert band[:, 1].min() == pytest.approx(fitted["rate.low"].min(), abs=0.02)
