"""Figures, their targets, and the table of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

Unit = Callable[[float], str]


def per_second(value: float) -> str:
    return f"{value:,.0f}/s"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.1 else 2}f} ms"


def mebibytes(value: float) -> str:
    return f"{value:.1f} MiB"


def kilobytes(size: float) -> str:
    return f"{size / 1000:,.0f} kB"


@dataclass(frozen=True)
class Target:
    text: str
    accepts: Callable[[float], bool]


def at_least(bound: float) -> Target:
    return Target(f"≥ {bound:g}", lambda value: value >= bound)


def at_most(bound: float) -> Target:
    return Target(f"≤ {bound:g}", lambda value: value <= bound)


def below(bound: float) -> Target:
    return Target(f"< {bound:g}", lambda value: value < bound)


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str
    result: str
    baseline: str = ""
    ratio: str = ""


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"


def compared(
    work: str, measured: float, baseline: float, unit: Unit, target: Target | None = None
) -> Row:
    """The target applies to measured / baseline."""
    ratio = measured / baseline
    text, result = (target.text, verdict(target.accepts(ratio))) if target else ("", "")
    return Row(work, unit(measured), text, result, unit(baseline), f"{ratio:.3g}")


def bounded(work: str, measured: float, unit: Unit, most: float) -> Row:
    return Row(work, unit(measured), f"≤ {unit(most)}", verdict(measured <= most))


def under(work: str, measured: float, unit: Unit, limit: float) -> Row:
    return Row(work, unit(measured), f"< {unit(limit)}", verdict(measured < limit))


def noted(work: str, measured: float, unit: Unit) -> Row:
    """A figure with no target."""
    return Row(work, unit(measured), "", "")


def none_of(work: str, count: float) -> Row:
    return Row(work, f"{count:,.0f}", "0", verdict(count == 0))


def table(rows: Iterable[Row]) -> str:
    lines = ["| Work | Measured | Baseline | Ratio | Target | Result |", "|---" * 6 + "|"]
    for row in rows:
        cells = (row.work, row.measured, row.baseline, row.ratio, row.target, row.result)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
