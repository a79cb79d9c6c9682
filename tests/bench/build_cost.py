"""Prints what programs cost to build, as Markdown: the compiler's CPU time and peak memory, and the size of their code."""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from building import NATIVE, ROOT, Compiler

FOLDER = Path(__file__).with_name("build_time")
MODELS = ROOT / "examples" / "models"


def hundred_expressions() -> str:
    """All differ, in the ops or in the reduction."""
    maps = ["x + z", "x * z - 1", "relu(x - z)", "exp(x) * z", "where(x > z, x, z)"]
    uses = ["{}", "softmax({})", "tanh({})", "x - mean({}, axis<1>, keepdims)", "z / max({}, axis<0>)"]
    ends = ["{}", "({}) * x", "abs({}) + z", "clip({}, 0, 6)"]
    bodies = (end.format(use.format(each)) for each, use, end in itertools.product(maps, uses, ends))
    lines = ["#include <weft/weft.hpp>", "using namespace weft;", 'using M = Tensor<float, sym<"R">, sym<"C">>;']
    return "\n".join(
        lines + [f"void f{n}(M& y, const M& x, const M& z) {{ y = {body}; }}" for n, body in enumerate(bodies)]
    )


def programs() -> dict[str, str]:
    def including(file: Path, **macros: int) -> str:
        return "".join(f"#define {name} {value}\n" for name, value in macros.items()) + f'#include "{file}"\n'

    layer = (FOLDER / "weft.cpp").read_text()
    return {
        "The include": "#include <weft/weft.hpp>\n",
        "One expression": layer,
        "The same with extents of 10": re.sub(r"(?<=, )(N|784|128)\b", "10", layer),
        "The same with extents of 10,000": re.sub(r"(?<=, )(N|784|128)\b", "10000", layer),
        "The same in Eigen Tensor": including(FOLDER / "eigen.cpp"),
        "100 expressions": hundred_expressions(),
        **{name: including(MODELS / f"{name}.cpp", IN_INT8=0) for name in ("resnet18", "minilm", "gpt2")},
    }


def cost(compiler: Compiler, text: str) -> tuple[float, float, float]:
    """Seconds, megabytes and kilobytes."""
    with tempfile.TemporaryDirectory() as folder:
        source, code = Path(folder, "program.cpp"), Path(folder, "program.o")
        source.write_text(text)
        command = [*compiler.command(), "-isystem", "/usr/include/stb", "-c", str(source), "-o", str(code)]
        _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
        if status:
            sys.exit(f"{compiler.program} failed")
        size = int(subprocess.check_output(["size", code]).splitlines()[1].split()[0])
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, size / 1e3


def main() -> None:
    parser = argparse.ArgumentParser("./run build-cost", description=__doc__)
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression for programs")
    parser.add_argument("--compilers", nargs="+", default=list(filter(shutil.which, ["g++", "clang++-19", "nvcc"])))
    parser.add_argument("--flags", default=NATIVE, help="as in --flags='-O2 -g -march=native'")
    parser.add_argument("--eigen", default=Compiler.eigen, help="the folder of Eigen's headers")
    parser.add_argument("--runs", type=int, default=1, help="the fastest counts")
    options = parser.parse_args()

    print(f"| Program | {' | '.join(options.compilers)} |\n|---|{'--:|' * len(options.compilers)}")
    for name, text in programs().items():
        if options.only.search(name):
            compilers = (Compiler(program, options.flags, options.eigen) for program in options.compilers)
            costs = (min(cost(compiler, text) for _ in range(options.runs)) for compiler in compilers)
            cells = (f"{seconds:.1f} s, {memory:,.0f} MB, {code:,.0f} KB" for seconds, memory, code in costs)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
