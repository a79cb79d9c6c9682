"""Builds C++ text into a library for ctypes, and keeps it until the text, the command or a header changes."""

import functools
import hashlib
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NATIVE = "-O2 -march=native"


@functools.cache
def digest(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest() if Path(file).exists() else b""


@dataclass(frozen=True)
class Compiler:
    program: str = os.environ.get("CXX", "g++")
    flags: str = NATIVE
    eigen: str = "/usr/include/eigen3"

    def for_host(self) -> "Compiler":
        """nvcc turns Eigen's vectors off, so the peers get its host compiler."""
        return Compiler("g++", self.flags, self.eigen) if self.program.endswith("nvcc") else self

    def command(self, *for_host: str) -> list[str]:
        """All but the files. nvcc hands `flags` and `for_host` to its host compiler."""
        flags = [*shlex.split(self.flags), *for_host]
        if self.program.endswith("nvcc"):
            flags = ["-x", "cu", "--expt-relaxed-constexpr", *(f"-Xcompiler={flag}" for flag in flags)]
        folders = [f"-I{ROOT / folder}" for folder in ("include", "examples", "tests/bench")]
        return [self.program, "-std=c++20", "-w", *folders, "-isystem", self.eigen, *flags]

    def library(self, name: str, text: str) -> Path:
        # Without NDEBUG, Eigen would be timed with its assertions on.
        command = [*self.command("-fopenmp", "-fPIC", "-fvisibility-inlines-hidden"), "-DNDEBUG", "-shared"]
        folder = ROOT / "build" / "bench" / hashlib.sha256(repr((command, text)).encode()).hexdigest()[:12]
        source, library, headers, stamp = (folder / f"{name}.{suffix}" for suffix in ("cpp", "so", "d", "stamp"))

        def state() -> bytes:
            return b"".join(map(digest, shlex.split(headers.read_text().replace("\\\n", " "))[1:]))

        if not stamp.exists() or stamp.read_bytes() != state():
            folder.mkdir(parents=True, exist_ok=True)
            source.write_text(text)
            subprocess.run([*command, source, "-MMD", "-MF", headers, "-o", library], check=True)
            stamp.write_bytes(state())
        return library


def aligned(array):
    """A row-major copy that starts on a cache line, as the tensors of all the libraries do."""
    import numpy as np  # build_cost.py does without it

    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
