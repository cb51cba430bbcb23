"""What a job found, its rows of the Markdown table, and that table's place in a page."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .measure import Timing

BEGIN, END = "<!-- tests.bench: begin -->", "<!-- tests.bench: end -->"
COLUMNS = (
    "job",
    "case",
    "Tacit, s",
    "MB",
    "of peak",
    "peer",
    "its s",
    "its MB",
    "ratio",
    "lead",
    "goal",
    "result",
)
WORDY = ("job", "case", "peer", "goal", "result")


@dataclass(frozen=True)
class Peak:
    """Flops a second in a large matrix product on all cores."""

    double: float
    single: float


@dataclass(frozen=True)
class Entry:
    tool: str
    timing: Timing
    objective: float | None = None  # higher is better; None if it cannot be compared
    ours: float | None = None  # Tacit's objective on the same data, if this tool had only a part
    goal: float | None = None  # the ratio of times to reach


@dataclass(frozen=True)
class Comparison:
    case: str
    tacit: Entry
    peers: list[Entry]
    tolerance: float = 0.0  # by which Tacit's objective may trail and still count as equal
    most_megabytes: float | None = None  # a goal, shown beside the first peer
    single: bool = False  # its arithmetic may be in float32

    def lead(self, peer: Entry) -> float | None:
        ours = self.tacit.objective if peer.ours is None else peer.ours
        return None if ours is None or peer.objective is None else ours - peer.objective

    def falls_short(self, peer: Entry) -> bool:
        lead = self.lead(peer)
        return lead is not None and not lead >= -self.tolerance


def figure(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}" if abs(value) >= 0.001 else "0"


def line(cells: dict[str, str]) -> str:
    return f"| {' | '.join(cells.get(column, '') for column in COLUMNS)} |"


def heading() -> list[str]:
    return [line({c: c for c in COLUMNS}), line({c: "---" if c in WORDY else "---:" for c in COLUMNS})]


def peer_cells(comparison: Comparison, peer: Entry, most_megabytes: float | None) -> dict[str, str]:
    ours, theirs, lead = comparison.tacit.timing, peer.timing, comparison.lead(peer)
    ratio, over = theirs.seconds / ours.seconds, "over " * theirs.stopped
    goals = [f"{peer.goal:,g}x"] if peer.goal else []
    goals += [f"{most_megabytes:,g} MB"] if most_megabytes else []
    slow = peer.goal is not None and ratio < peer.goal
    misses = {
        "time": slow and not theirs.stopped,
        "memory": most_megabytes is not None and ours.megabytes > most_megabytes,
        "quality": comparison.falls_short(peer),
    }
    missed = ", ".join(name for name, happened in misses.items() if happened)
    return {
        "peer": peer.tool + ", stopped unfinished" * theirs.stopped,
        "its s": over + figure(theirs.seconds),
        "its MB": f"{theirs.megabytes:,.0f}",
        "ratio": over + figure(ratio),
        "lead": "" if lead is None else figure(lead),
        "goal": ", ".join(goals),
        "result": f"**missed: {missed}**" if missed else "undecided" if slow else "met" if goals else "",
    }


def rows(job: str, comparison: Comparison, peak: Peak) -> Iterator[str]:
    ours = comparison.tacit.timing
    share = 100 * ours.flops / ours.seconds / (peak.single if comparison.single else peak.double)
    own = {
        "job": f"`{job}`",
        "case": comparison.case,
        "Tacit, s": figure(ours.seconds),
        "MB": f"{ours.megabytes:,.0f}",
        "of peak": "" if not share else "under 1%" if share < 1 else f"{share:.0f}%",
    }
    if not comparison.peers:
        yield line(own)
    for number, peer in enumerate(comparison.peers):
        cells = peer_cells(comparison, peer, None if number else comparison.most_megabytes)
        yield line(({"job": own["job"]} if number else own) | cells)


def failed_row(job: str) -> str:
    return line({"job": f"`{job}`", "result": "**failed to run**"})


def method(peak: Peak) -> str:
    text = f"""\
"Lead" is Tacit's objective less the peer's, in nats or, for k-means, in inertia. "Of peak" is useful flops a
second over those of a large matrix product on all cores: {peak.double / 1e9:,.0f} GFLOP/s in float64, or
{peak.single / 1e9:,.0f} in float32 for nets and k-means. Useful flops are the estimate that `tacit explain`
gives for one evaluation, times the iterations of the start that won. Other starts, compiling, reading and
saving count as time alone. For k-means the estimate includes distances that its bounds skip, so the share can
pass 100%. A peer that was stopped at a time limit has "over" before its figures, and no lead."""
    return textwrap.fill(text, 120)


def has_markers(page: str) -> bool:
    return 0 <= page.find(BEGIN) < page.find(END)


def rewrite(page: Path, order: list[str], job: str, new: list[str], peak: Peak) -> None:
    """Replaces one job's rows between the markers, and keeps the other jobs'."""
    before, _, rest = page.read_text().partition(BEGIN)
    table, _, after = rest.partition(END)
    lines = heading()
    for name in order:
        lines += (
            new if name == job else [row for row in table.splitlines() if row.startswith(f"| `{name}` |")]
        )
    page.write_text("\n".join([before + BEGIN, "", *lines, "", method(peak), "", END + after]))
