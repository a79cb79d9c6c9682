"""Builds and runs the C++ of the manual, each page as one program, and checks that the manual names every op.

The arguments are a compiler and its flags. Declarations that belong outside a function are moved there. The other
statements of each block open a scope of their own, so that a later block may use a name again.
"""

import argparse
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build" / "manual"
PAGES = {page.stem: page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
CONTEXTS = tomllib.loads(Path(__file__).with_name("pages.toml").read_text())
OUTSIDE = re.compile(
    r"(#|constexpr|template|struct|using|extern|WEFT_|int main|[\w<>, ]+ \w+\(View<const \w+, \w+> \w)"
)
PRELUDE = "#include <weft/weft.hpp>\n#include <cassert>\n#include <fstream>\n#include <iostream>\n#include <span>\n"


def statements(code):
    """Cuts after each line that ends a statement or a directive outside all brackets."""
    pending, depth = "", 0
    for line in code.splitlines():
        bare = line.split("//")[0].strip()
        if pending or bare:
            pending += line + "\n"
            depth += sum(map(bare.count, "({[")) - sum(map(bare.count, ")}]"))
            if depth == 0 and (bare.endswith((";", "}")) or bare.startswith("#")):
                yield pending
                pending = ""
    assert not pending, f"unfinished: {pending}"


def blocks_of(text):
    """Also gives the first column of a table whose first column is weft's."""
    rows = "".join(re.findall(r"^\| weft \|.*\n((?:\|.*\n)+)", text, re.MULTILINE))
    cells = "".join(f"static_cast<void>({cell});\n" for cell in re.findall(r"^\| `(.*?)`", rows, re.MULTILINE))
    return re.findall(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL) + [cells] * bool(cells)


def program_of(blocks, context):
    if "int main" in blocks[0]:
        return "".join(blocks)
    outside, inside = [], []
    for block in [context.get("given", ""), *blocks, context.get("then", "")]:
        inside.append("{\n")
        for statement in statements(block):
            (outside if OUTSIDE.match(statement) else inside).append(statement)
    main = "".join(["int main() {\n", *inside, "}" * (inside.count("{\n") + 1), "\n"])
    return "".join([PRELUDE, "using namespace weft;\n", *outside, main])


def undocumented():
    code = "".join(header.read_text() for header in (ROOT / "include").rglob("*.hpp"))
    names = set(re.findall(r"^WEFT_\w*(?:FUNCTION|FUNCTION_AS|ELEMENTWISE)\((\w+)", code, re.MULTILINE))
    assert len(names) > 80, "ops are no longer declared in this way"
    return sorted(
        name
        for name in names
        if not re.search(rf"`(\w+::)?{name}\b", PAGES["ops"] + PAGES["functions"] + PAGES["quantization"])
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="only the pages whose name matches this")
    parser.add_argument("compiler", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    compiler = [*options.compiler, f"-I{ROOT}/include", f"-I{ROOT}/tests/cuda/host", "-isystem", "/usr/include/eigen3"]
    (FOLDER / "prelude.hpp").write_text(PRELUDE)
    subprocess.run([*compiler, "-c", "-xc++-header", "prelude.hpp", "-o", "prelude.hpp.gch"], cwd=FOLDER, check=True)
    failed, count = [f"no row for {name}" for name in undocumented()], 0
    for name, text in PAGES.items():
        if not re.search(options.only, name) or not (blocks := blocks_of(text)):
            continue
        count += len(blocks)
        context = CONTEXTS.get(name, {})
        (FOLDER / f"{name}.cpp").write_text(program_of(blocks, context))
        sources = [f"{name}.cpp", *(ROOT / source for source in context.get("sources", []))]
        build = [*compiler, "-include", "prelude.hpp", *sources, "-o", name]
        if any(subprocess.call(step, cwd=FOLDER, stdout=subprocess.DEVNULL) for step in (build, [FOLDER / name])):
            failed.append(f"{FOLDER / name}.cpp failed")
    print(*failed, f"manual: {count} blocks, {len(failed)} failures", sep="\n")
    sys.exit(1 if failed or not count else 0)


if __name__ == "__main__":
    main()
