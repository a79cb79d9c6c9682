"""Writes, builds and calls a row's C++: weft's, Eigen's and xtensor's."""

import ctypes
import hashlib
import math
import os
import re
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from building import Compiler, aligned
from row import TYPES, Operand, Row

HEADERS = {
    "weft": "#include <weft/weft.hpp>\nusing namespace weft;\n",
    "Eigen": '#include "eigen.hpp"\nusing bf16 = bfloat16;\n',
    "xtensor": "#define XTENSOR_USE_XSIMD\n"
    + "".join(f"#include <xtensor/{name}.hpp>\n" for name in ("xadapt", "xmath", "xnoalias", "xsort", "xview")),
}
ENTRIES_PER_LIBRARY = 16


class Argument(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("extents", ctypes.c_int64 * 4), ("strides", ctypes.c_int64 * 4)]


def weft_view(operand: Operand, at: str, writable: bool, strided: bool) -> str:
    element, dims, _ = operand
    arguments = "".join(f", {at}.extents[{axis}]" for axis, dim in enumerate(dims) if not dim.isdigit())
    if strided:
        arguments = f", {{{at}.extents[0], {at}.extents[1]}}, {{{at}.strides[0], {at}.strides[1]}}"
    kind = ", ".join([element if writable else f"const {element}", *dims])
    return f"{'Strided' * strided}View<{kind}>(static_cast<{element}*>({at}.data){arguments})"


def eigen_map(operand: Operand, at: str, fixed: bool) -> str:
    """Eigen is told the constant extents of a small operand, and with `fixed` the columns of any."""
    element, dims, shape = operand
    small = math.prod(shape) <= 256 and all(map(str.isdigit, dims))
    rows = math.prod(shape[:-1]) if small or len(dims) < 2 else "Dynamic"
    columns = "1" if not dims else dims[-1] if (small or fixed) and dims[-1].isdigit() else "Dynamic"
    *outer, last = ["1", *(f"{at}.extents[{axis}]" for axis in range(len(dims)))]
    return f"Map<Grid<{rows}, {columns}, {element}>, Aligned64>(({element}*){at}.data, {'*'.join(outer) or 1}, {last})"


def xtensor_adaptor(operand: Operand, at: str) -> str:
    element, _, shape = operand
    extents = f"std::array<size_t, {len(shape)}>{{{', '.join(map(str, shape))}}}"
    return f"xt::adapt(({element}*){at}.data, {math.prod(shape)}, xt::no_ownership(), {extents})"


def weft_statement(row: Row) -> str:
    names = list(row.operands)[:-1]
    function = (
        f"static constexpr auto f = fn([]({', '.join(f'auto {name}' for name in names)}) {{ return {row.weft}; }});"
    )
    bound, given = ", ".join(row.bound), ", ".join(names[len(row.bound) :])
    model = f"f.bind({bound})" if bound else "f"
    return {
        "statement": row.weft,
        "expression": f"y = {row.weft};",
        "fn": f"{function} @ y = f({', '.join(names)});",
        "bind": f"{function} auto model = f.bind({bound}); @ y = model({given});",
        "session": f"{function} auto call = {model}.reserve({given}, threads(omp_get_max_threads())); @ y = call({given});",
    }[row.interface]


def entries(row: Row, peers: list[str]) -> Iterator[tuple[str, str, str]]:
    """The library, the spelling and the body of a function, for each. Equal bodies are built once."""
    spellings = {"weft": {"formula": weft_statement(row)}, "Eigen": row.eigen, "xtensor": row.xtensor}
    for peer in ["weft"] + [name for name in ("Eigen", "xtensor") if name in peers and not row.layouts]:
        for spelling, text in spellings[peer].items():
            symbols = sorted(set(re.findall("[A-Z]", row.signature))) if peer == "weft" else []
            known = {name: f"{extent}_c" for name, extent in row.extents.items() if row.constant}
            lines = [f"""static constexpr auto {name} = {known.get(name, f'sym<"{name}">')};""" for name in symbols]
            for number, (name, operand) in enumerate(row.operands.items()):
                at = f"operands[{number}]"
                made = {
                    "weft": weft_view(operand, at, name == "y", name in row.layouts),
                    "Eigen": eigen_map(operand, at, spelling != "formula"),
                    "xtensor": xtensor_adaptor(operand, at),
                }[peer]
                lines.append(f"auto {name} = {made};")
            setup, _, statement = text.rpartition("@")
            yield (
                peer,
                spelling,
                "\n  ".join([*lines, setup, f"return bench::looped([=]() mutable {{ {statement} }});"]),
            )


def symbol(body: str) -> str:
    return "entry_" + hashlib.sha256(body.encode()).hexdigest()[:12]


def build(rows: list[Row], peers: list[str], compiler: Compiler, jobs: int = os.cpu_count()) -> dict[str, Path]:
    """Gives the library that has each body."""
    groups = defaultdict(dict)
    for row in rows:
        for peer, _, body in entries(row, peers):
            groups[peer, row.header * (peer == "weft"), row.constant][body] = None
    parts = [
        (*group, list(bodies)[first : first + ENTRIES_PER_LIBRARY])
        for (*group, _), bodies in sorted(groups.items(), reverse=True)
        for first in range(0, len(bodies), ENTRIES_PER_LIBRARY)
    ]

    def library(peer: str, header: str, bodies: list[str]) -> dict[str, Path]:
        functions = (
            f'extern "C" void* {symbol(body)}(const bench::Operand* operands) {{\n  {body}\n}}' for body in bodies
        )
        text = "\n".join([HEADERS[peer], header, '#include "entry.hpp"', *functions])
        return dict.fromkeys(bodies, (compiler if peer == "weft" else compiler.for_host()).library(peer, text))

    with ThreadPoolExecutor(jobs) as pool:
        return {body: path for made in pool.map(lambda part: library(*part), parts) for body, path in made.items()}


def load(row: Row, body: str, path: Path, arrays: dict) -> tuple[Callable[[int], None], np.ndarray]:
    """A function that makes so many calls, and the result of one."""
    library, result = ctypes.CDLL(str(path)), row.operands["y"]
    operands = [*arrays.values(), aligned(np.zeros(result.shape, TYPES[result.element]))]
    described = (Argument(a.ctypes.data, a.shape, tuple(step // a.itemsize for step in a.strides)) for a in operands)
    make = library[symbol(body)]
    make.restype = ctypes.c_void_p
    loop = ctypes.c_void_p(make((Argument * len(operands))(*described)))

    def repeat(calls: int, kept=operands) -> None:
        library.repeat(loop, ctypes.c_int64(calls))

    weakref.finalize(repeat, library.release, loop)
    repeat(1)
    return repeat, operands[-1]
