"""Run by GDB on the program of debugged.cpp."""

import re
from pathlib import Path

import gdb

source = Path(__file__).with_suffix(".cpp").read_text()
gdb.execute("set print elements 6")
gdb.execute(f"break debugged.cpp:{len(source[: source.index('// stop')].splitlines())}")
gdb.execute("run")
expected = dict(re.findall(r"// print: (\w+) is (.*)", source))
wrong = {name: shown for name, text in expected.items() if (shown := str(gdb.parse_and_eval(name))) != text}
print(wrong or f"all {len(expected)} are right")
