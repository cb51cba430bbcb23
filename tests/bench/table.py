"""What a job found, and its rows of the Markdown table."""

from collections.abc import Iterator
from dataclasses import dataclass

from .measure import Timing

HEADING = (
    "| job | tool | seconds | over Tacit's | peak MB | objective | Tacit's lead |\n"
    "| --- | --- | ---: | ---: | ---: | ---: | ---: |"
)


@dataclass(frozen=True)
class Entry:
    tool: str
    timing: Timing
    objective: float | None = None  # higher is better; None if it cannot be compared
    ours: float | None = None  # Tacit's objective on the same data, if this tool had only a part


@dataclass(frozen=True)
class Comparison:
    job: str
    tacit: Entry
    peers: list[Entry]
    tolerance: float = 0.0  # by which Tacit's objective may trail and still count as equal

    def lead(self, peer: Entry) -> float | None:
        ours = self.tacit.objective if peer.ours is None else peer.ours
        return None if ours is None or peer.objective is None else ours - peer.objective

    def falls_short(self, peer: Entry) -> bool:
        lead = self.lead(peer)
        return lead is not None and not lead >= -self.tolerance


def rows(comparison: Comparison) -> Iterator[str]:
    for entry in (comparison.tacit, *comparison.peers):
        lead = None if entry is comparison.tacit else comparison.lead(entry)
        cells = [
            comparison.job if entry is comparison.tacit else "",
            entry.tool,
            f"{entry.timing.seconds:,.3f}",
            f"{entry.timing.seconds / comparison.tacit.timing.seconds:,.1f}",
            f"{entry.timing.megabytes:,.0f}",
            "" if entry.objective is None else f"{entry.objective:,.2f}",
            "" if lead is None else f"{lead:+,.2f}" + (" **worse**" if comparison.falls_short(entry) else ""),
        ]
        yield f"| {' | '.join(cells)} |"
