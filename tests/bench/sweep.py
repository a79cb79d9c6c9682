"""Times each family of ops on shapes drawn from a seed, beside the peers, after checking every answer.

Each program is built once, with run-time extents, and runs on a tiny, a middling and a large shape, and on ten times the
last. A few are also built with constant extents. It fails if weft is more than 10% slower than the best peer, or if its
time grows 10% faster than the work, the machine's limit and the best peer's time, which both feel the caches.
"""

import itertools
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean

import measuring
import numpy as np
from families import FAMILIES, Kind
from measuring import Figures, figure
from row import Row

SIZES = {"tiny": (16, 1e3), "middling": (1e3, 3e5), "large": (3e5, 1.6e6)}  # elements
WIDTHS = [(2, 12), (12, 100), (100, 4096)]
SLACK = 1.1


def programs() -> Iterator[tuple[Kind, Row]]:
    """They do not depend on the seed, so all seeds share their builds."""
    interfaces = itertools.cycle(["expression", "fn", "expression", "bind", "expression", "session", "fn"])
    for family, kinds in FAMILIES.items():
        for kind in kinds:
            forms = [(element, False) for element in kind.elements.split()] + [("float", True)] * kind.strided
            for (element, strided), interface in zip(forms, interfaces, strict=False):
                in_eigen = kind.eigen and (family, element) != ("reduction", "bf16")  # it would round each partial sum
                yield (
                    kind,
                    Row(
                        f"{family}: {kind.weft:.48}, {element}, {interface}",
                        kind.signature,
                        {},
                        kind.weft,
                        {"formula": kind.torch},
                        eigen={"formula": kind.eigen} if in_eigen else {},
                        interface=interface,
                        constant=False,
                        element=element,
                        bound=("w",) if interface in ("bind", "session") and kind.signature.startswith("w") else (),
                        layouts={"x": ""} if strided else {},
                        adjust=fit_indices,
                    ),
                )


def fit_indices(made: dict) -> None:
    for axis, name in enumerate("ij"):
        if name in made:
            made[name] = np.random.default_rng(1).permutation(made["x"].shape[axis])


def shaped(kind: Kind, program: Row, extents: dict, layout: str) -> Row:
    used = " ".join(f"{name}={extent}" for name, extent in extents.items() if name in kind.signature)
    name = f"{program.name}{f', {layout}' * bool(program.layouts)}, {used}"
    layouts = dict.fromkeys(program.layouts, layout)
    return replace(program, name=name, extents=extents, layouts=layouts, flops=eval(kind.flops, dict(extents)))


def draw(random: np.random.Generator, kind: Kind, size: str) -> dict:
    def between(low: float, high: float) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    elements = between(*SIZES[size]) // (8 if "x[1, 8" in kind.signature else 1)
    columns = max(2, min(between(*WIDTHS[random.integers(3)]), elements // 2))
    return {"R": max(2, elements // columns), "C": columns, "K": between(2, min(8 * columns, 128))}


def rows_of(seed: int, sizes: list[str], constants: float) -> list[Row]:
    """A large row is followed by the same with ten times the rows."""
    rows = []
    for number, (kind, program) in enumerate(programs()):
        for size in sizes:
            random = np.random.default_rng([seed, number, list(SIZES).index(size)])
            extents, layout = draw(random, kind, size), random.choice(["transposed", "sliced", "stepped"])
            rows.append(row := shaped(kind, program, extents, layout))
            if size == "large":
                tenfold = shaped(kind, program, extents | {"R": 10 * extents["R"]}, layout)
                rows.append(replace(tenfold, name=f"{tenfold.name}, tenfold"))
            if random.random() < constants and not row.layouts:
                rows.append(replace(row, name=f"{row.name}, constant", constant=True))
    return rows


def report(rows: list[Row], figures: list[Figures], worst: int) -> bool:
    """Gives whether all is within the slack."""
    results = list(zip((row.name for row in rows), figures, strict=True))
    ranked = sorted(((name, each) for name, each in results if each.peers), key=lambda pair: pair[1].gain())
    print("| Worst cases | weft | Best peer | Gain | Of the limit |\n|---|--:|---|--:|--:|")
    for name, each in ranked[:worst]:
        peer, taken = each.fastest()
        print(
            f"| {name} | {figure(each.weft)} | {figure(taken)} {peer} | {each.gain():.2f} | {each.limit / each.weft:.0%} |"
        )
    gains = [each.gain() for _, each in ranked]
    slower = sum(gain < 1 / SLACK for gain in gains)
    print(
        f"\n{len(gains)} cases: geometric mean {geometric_mean(gains or [math.nan]):.2f}, {slower} more than 10% slower"
    )
    steep = 0
    for (first, usual), (name, tenfold) in itertools.pairwise(results):
        if name.endswith("tenfold") and first.partition(" R=")[0] == name.partition(" R=")[0]:
            growth, allowed = (
                tenfold.weft / usual.weft,
                max(10, tenfold.limit / usual.limit, tenfold.fastest()[1] / usual.fastest()[1]),
            )
            if growth > SLACK * allowed:
                steep += 1
                print(f"{name}: time grows {growth:.1f} times, where {allowed:.1f} is expected")
    return slower + steep == 0


def main() -> None:
    parser = measuring.parser("sweep", __doc__, threads=[1], peers=["Eigen", "ORT", "PyTorch"], seconds=0.02)
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument(
        "--constants", type=float, default=0.06, help="the share of shapes that get a build of their own"
    )
    parser.add_argument("--worst", type=int, default=20, help="how many cases to list")
    options = parser.parse_args()
    rows = [row for seed in options.seed for row in rows_of(seed, options.sizes, options.constants)]
    rows = measuring.chosen(rows, options)
    passed = [report(rows, figures, options.worst) for figures in measuring.measure_all(rows, options).values()]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
