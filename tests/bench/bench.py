"""Times weft beside its peers, on the same data and threads, after checking every answer against PyTorch's.

The tables go to the standard output as Markdown, in microseconds, and every peer's time to the standard error.
"""

import math
from pathlib import Path
from statistics import geometric_mean
from xml.sax.saxutils import escape

import measuring
from measuring import Figures, figure
from tables import TABLES, at_run_time


def mean_gain(figures: list[Figures], formula: bool) -> float:
    gains = [each.gain(formula) for each in figures if not math.isnan(each.gain(formula))]
    return geometric_mean(gains or [math.nan])


def markdown(names: list[str], figures: list[Figures], threads: int) -> str:
    lines = [
        f"| {threads} thread{'s' * (threads > 1)} | weft | Fastest formula | Gain | Fastest spelling | Gain | Of the limit |"
    ]
    lines.append("|---|--:|---|--:|---|--:|--:|")
    for name, each in zip(names, figures, strict=True):
        cells = [name, figure(each.weft)]
        for peer, taken in (each.fastest(formula=True), each.fastest()):
            cells += ["", ""] if math.isnan(taken) else [f"{figure(taken)} {peer}", f"{taken / each.weft:.2f}"]
        lines.append(f"| {' | '.join(cells)} | {each.limit / each.weft:.0%} |")
    lines.append(
        f"| Geometric mean | | | **{mean_gain(figures, True):.2f}** | | **{mean_gain(figures, False):.2f}** | |"
    )
    return "\n".join(lines) + "\n"


def chart(names: list[str], figures: list[Figures]) -> str:
    """Bars from 1, on a logarithmic scale."""
    colours, height = {True: "#1f6fb2", False: "#e69f00"}, 24 * len(names) + 56

    def across(gain: float) -> float:
        return round(330 + 72 * math.log2(gain), 1)

    def text(x: float, y: int, words: str, more: str = "") -> str:
        return f'<text x="{x}" y="{y}"{more}>{escape(words)}</text>'

    parts = ['<rect width="100%" height="100%" fill="#fff"/>', text(8, 18, "weft's speed over the fastest peer's")]
    parts += [text(260, 18, "■ whole-array formula", f' fill="{colours[True]}"')]
    parts += [text(420, 18, "■ fastest spelling", f' fill="{colours[False]}"')]
    for gain in (1, 2, 4, 8, 16):
        parts.append(f'<path d="M{across(gain)} 28V{height - 22}" stroke="{"#ddd" if gain > 1 else "#444"}"/>')
        parts.append(text(across(gain), height - 8, f"{gain}×", ' text-anchor="middle"'))
    for line, (name, each) in enumerate(zip(names, figures, strict=True)):
        parts.append(text(8, 46 + 24 * line, name))
        for formula in (kind for kind in colours if not math.isnan(each.gain(kind))):
            gain, y = each.gain(formula), 47 + 24 * line - 10 * formula
            parts.append(f'<path d="M330 {y}H{across(gain)}" stroke="{colours[formula]}" stroke-width="9"/>')
            parts.append(text(across(max(gain, 1)) + 4, y + 4, f"{gain:.2f}", ' font-size="10"'))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *parts, "</svg>", ""])


def main() -> None:
    parser = measuring.parser("bench", __doc__, threads=[1, 2], peers=measuring.PEERS, seconds=0.3)
    parser.add_argument("--table", choices=TABLES, default="main")
    parser.add_argument("--symbolic", action="store_true", help="make the extents of every row run-time ones")
    parser.add_argument("--chart", type=Path, help="draws the first count of threads there, as SVG")
    options = parser.parse_args()
    rows = measuring.chosen(TABLES[options.table](), options)
    rows = [at_run_time(row) if options.symbolic and row.constant else row for row in rows]
    names, found = [row.name for row in rows], measuring.measure_all(rows, options)
    print(*(markdown(names, figures, threads) for threads, figures in found.items()), sep="\n")
    if options.chart:
        options.chart.write_text(chart(names, found[options.threads[0]]), "utf-8")


if __name__ == "__main__":
    main()
