"""Many timings as one matrix, with the widest gaps to their floors and the costs that outgrow their jobs."""

from __future__ import annotations

from dataclasses import dataclass, field

from loadtest.report import Cell, Report, progress, spell
from loadtest.subjects import Subject

RANKED = 8
# A smaller difference is neither ranked nor flagged.
NOTICEABLE_MS = 1.0
# What ten times the lake may cost, where the job grows with the lake and where it does not.
# Sorting and the processor's caches take linear work as far as 15.
MOST_GROWTH = {True: 20, False: 3}


@dataclass
class Timing:
    job: str
    subject: Subject
    # Whether the job grows with the lake.
    grows: bool
    ms: float
    cpu_ms: float
    floor: str = ""
    floor_ms: float = 0

    @property
    def gap(self) -> float:
        return self.ms / self.floor_ms if self.floor and self.ms - self.floor_ms > NOTICEABLE_MS else 0


@dataclass
class Timings:
    taken: dict[tuple[str, str], Timing] = field(default_factory=dict)

    def add(self, timing: Timing) -> None:
        self.taken[timing.job, timing.subject.name] = timing
        progress(f"{timing.subject.name}: {timing.job}: {self.cell(timing.job, timing.subject.name)} {timing.floor}")

    def tenth_of(self, timing: Timing) -> Timing | None:
        return self.taken.get((timing.job, timing.subject.tenth or ""))

    def cell(self, job: str, subject: str) -> str:
        """Milliseconds, and in brackets the floor's, or the growth from a tenth of the lake."""
        timing = self.taken.get((job, subject))
        if not timing:
            return ""
        if tenth := self.tenth_of(timing):
            return f"{spell(timing.ms)} (×{timing.ms / tenth.ms:.1f})"
        return f"{spell(timing.ms)} ({spell(timing.floor_ms)})" if timing.floor else spell(timing.ms)

    def outgrown(self) -> list[list[Cell]]:
        """By CPU time, which a busy disk does not move."""
        return [
            [timing.job, timing.subject.name, timing.cpu_ms / tenth.cpu_ms, MOST_GROWTH[timing.grows]]
            for timing in self.taken.values()
            if (tenth := self.tenth_of(timing))
            and timing.cpu_ms > MOST_GROWTH[timing.grows] * tenth.cpu_ms + NOTICEABLE_MS
        ]

    def judge(self, report: Report) -> None:
        """Each job is ranked once, on the lake where its gap is widest."""
        widest = {timing.job: timing for timing in sorted(self.taken.values(), key=lambda timing: timing.gap)}
        ranked = sorted(widest.values(), key=lambda timing: -timing.gap)[:RANKED]
        rows: list[list[Cell]] = [[it.job, it.subject.name, it.ms, it.floor, it.gap] for it in ranked if it.gap]
        if rows:
            report.add(["Widest gaps", "Lake", "ms", "Floor or best peer", "Times that"], rows)
        if outgrown := self.outgrown():
            report.add(["Grows faster than its job", "Lake", "Times the CPU", "At most"], outgrown)
        report.hold("Costs that grow faster than their jobs", len(outgrown), 0)
