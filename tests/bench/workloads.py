"""What operators.py and comprehensions.py share: checks workloads against PyTorch, and times them on one thread."""

import argparse
import ctypes
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from building import NATIVE, Compiler, aligned
from onnx import helper
from peers import in_onnxruntime, onnx_model
from timing import best_times, repeating


@dataclass
class Operand:
    """`make` gives an aligned array. Without it, the elements are drawn from -0.5 to 0.5."""

    shape: tuple
    make: Callable[[], np.ndarray] | None = None
    element: str = "float"

    @staticmethod
    def of(given: "Operand | np.ndarray | tuple") -> "Operand":
        if isinstance(given, np.ndarray):
            return Operand(given.shape, lambda: aligned(given), "float" if given.dtype == np.float32 else "index_t")
        return Operand(given) if isinstance(given, tuple) else given


@dataclass
class Workload:
    """`functions` are C++, one for each way to write it. The operands whose names start with w come first, and are bound.

    `nodes` go to "y0", "y1" and so on. The peers are given the operands in the shapes of `reshaped`, if it has them.
    """

    name: str
    functions: list[str]
    operands: dict[str, Operand | np.ndarray | tuple]
    in_pytorch: Callable
    nodes: list = field(default_factory=list)
    reshaped: dict[str, tuple] = field(default_factory=dict)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    flops: int = 0
    read: int | None = None  # bytes, if it needs less than all of its operands


@dataclass
class Measured:
    """Times are in microseconds."""

    own: list[float]
    peers: list[float]
    read: int
    written: int

    def cells(self) -> str:
        times = [f"{taken:,.{0 if taken >= 100 else 1}f}" for taken in self.own + self.peers]
        return " | ".join([*times, *[""] * (2 - len(self.peers)), f"{min(self.peers) / self.own[0]:.2f}"])


PRELUDE = """#include <optional>
#include <weft/weft.hpp>
using namespace weft;
struct Pointer { const void* to; template <class T> operator const T*() const { return static_cast<const T*>(to); } };
"""


def node(kind: str, inputs: str, output: str, **attributes):
    return helper.make_node(kind, inputs.split(), [output], **attributes)


def entry_point(symbol: str, function: str, work: Workload) -> str:
    """C++ for a function that binds the weights when it is first called, and runs a session. Without operands it frees all."""
    views = {
        name: f"View<const {operand.element}, {str(list(operand.shape))[1:-1]}>(at[{place}])"
        for place, (name, operand) in enumerate(zip(work.operands, map(Operand.of, work.operands.values()), strict=True))
    }
    bound = ", ".join(view for name, view in views.items() if name[0] == "w")
    given = ", ".join(view for name, view in views.items() if name[0] != "w")
    return f"""
extern "C" void {symbol}(const Pointer* at, const float** results) {{
  const auto reserve = [&] {{ return {function}.bind({bound}).reserve({given}); }};
  static std::optional<decltype(reserve())> session;
  static decltype(eval((*session)({given}))) y;
  if (at == nullptr) return session.reset(), void(y = {{}});
  if (!session) session.emplace(reserve());
  assign(y, (*session)({given}));
  detail::for_each_leaf(y, [&](const auto& each) {{ *results++ = each.data(); }});
}}
"""


def measure(work: Workload, functions: list, seconds: float) -> Measured:
    random = np.random.default_rng(1)
    arrays = {
        name: operand.make() if operand.make else aligned(random.random(operand.shape, np.float32) - 0.5)
        for name, operand in zip(work.operands, map(Operand.of, work.operands.values()), strict=True)
    }
    theirs = {name: array.reshape(work.reshaped.get(name, array.shape)) for name, array in arrays.items()}
    tensors = [torch.from_numpy(array) for array in theirs.values()]
    results = work.in_pytorch(*tensors)
    expected = [each.numpy() for each in ([results] if torch.is_tensor(results) else results)]

    def check(way: str, found) -> None:
        for own, wanted in zip(found, expected, strict=True):
            if not np.linalg.norm(own.ravel() - wanted.ravel()) < 1e-4 * np.linalg.norm(wanted):
                sys.exit(f"{work.name}: {way} gives another answer")

    pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays.values()))
    written = (ctypes.POINTER(ctypes.c_float) * len(expected))()
    runs = {way: lambda run=run: run(pointers, written) for way, run in zip(work.functions, functions, strict=True)}
    for way, run in runs.items():
        run()
        check(way, [np.ctypeslib.as_array(at, [each.size]) for at, each in zip(written, expected, strict=True)])
    runs["pytorch"] = lambda: work.in_pytorch(*tensors)
    if work.nodes:
        used = {name: array for name, array in theirs.items() if any(name in each.input for each in work.nodes)}
        weights = {name: used.pop(name) for name in list(used) if name[0] == "w"}
        outputs = {f"y{at}": each for at, each in enumerate(expected)}
        model = onnx_model(work.nodes, weights | work.constants, used, outputs)
        runs["onnxruntime"], *found = in_onnxruntime(model, list(used.values()))
        check("onnxruntime", found)
    times = list(best_times({way: repeating(run) for way, run in runs.items()}, seconds).values())
    for function in functions:
        function(None, None)
    read = work.read or sum(array.nbytes for array in arrays.values())
    return Measured(times[: len(functions)], times[len(functions) :], read, sum(each.nbytes for each in expected))


def measure_all(workloads: list[Workload], description: str, heading: str, include: str = "") -> Iterator[tuple]:
    """Reads the command line, prints the head of a table, and gives each chosen workload with its `Measured`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the workloads' names")
    parser.add_argument("--flags", default=NATIVE, help="the compiler's")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    parser.add_argument("--build-only", action="store_true", help="a later run finds what was built")
    options = parser.parse_args()
    torch.set_num_threads(1)

    chosen = [work for work in workloads if re.search(options.only, work.name)]
    symbols = [[f"run_{number}_{way}" for way in range(len(work.functions))] for number, work in enumerate(chosen)]
    entries = [
        entry_point(symbol, function, work)
        for work, own in zip(chosen, symbols, strict=True)
        for symbol, function in zip(own, work.functions, strict=True)
    ]
    library = ctypes.CDLL(str(Compiler(flags=options.flags).library("workloads", include + PRELUDE + "".join(entries))))
    if options.build_only:
        return
    print(f"| Workload | {heading} |\n|---{'|--:' * (heading.count('|') + 1)}|")
    for work, own in zip(chosen, symbols, strict=True):
        yield work, measure(work, [library[symbol] for symbol in own], options.seconds)
