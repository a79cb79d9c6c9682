"""Checks every library's answer to a row, and then times them in turns."""

import argparse
import ctypes
import math
import multiprocessing
import os
import re
import sys
import warnings
from dataclasses import dataclass

import limits
import native
import numpy as np
import peers
import torch
from building import NATIVE, Compiler
from row import TYPES, Row
from timing import best_times, repeating

PEERS = ["Eigen", "xtensor", "ORT", "PyTorch", "torch.compile", "XLA", "TVM"]
# Of the relative L2 error. Sums and intermediate values in bf16 are rounded at different places in each library.
TOLERANCES = {"double": 1e-7, "bf16": 3e-2}


@dataclass
class Figures:
    """Microseconds."""

    weft: float
    peers: dict[tuple[str, str], float]
    limit: float

    def fastest(self, formula: bool = False) -> tuple[str, float]:
        times = {
            peer if spelling == "formula" else f"{peer}, {spelling}": taken
            for (peer, spelling), taken in self.peers.items()
            if spelling == "formula" or not formula
        }
        return min(times.items(), key=lambda pair: pair[1], default=("none", math.nan))

    def gain(self, formula: bool = False) -> float:
        return self.fastest(formula)[1] / self.weft


def figure(microseconds: float) -> str:
    return f"{microseconds:,.0f}" if microseconds >= 100 else f"{microseconds:#.3g}"


def agrees(row: Row, answer: np.ndarray, expected: np.ndarray) -> bool:
    """One integer in a thousand may differ, if it comes from comparing floating numbers."""
    if answer.size != expected.size:
        return False
    answer, expected = answer.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    if np.dtype(TYPES[row.operands["y"].element]).kind in "iub":
        return np.mean(answer != expected) <= (0 if row.element.endswith("_t") else 1e-3)
    scale = max(np.linalg.norm(expected[np.isfinite(expected)]), 1)
    return (
        np.linalg.norm(np.where(answer == expected, 0, answer - expected)) <= TOLERANCES.get(row.element, 5e-5) * scale
    )


def measure(row: Row, libraries: dict, options: argparse.Namespace) -> Figures:
    arrays = row.arrays()
    expected, ways = peers.reference(row, arrays), {}
    for peer, spelling, body in native.entries(row, options.peers):
        ways[peer, spelling] = native.load(row, body, libraries[body], arrays)
    for peer, spelling, prepare in peers.ways(row, arrays):
        try:
            if peer in options.peers:
                run, answer = prepare()
                ways[peer, spelling] = repeating(run), answer
        except Exception as error:  # noqa: BLE001  each peer has its own, for an op or a type that it lacks
            print(f"{row.name}: {peer} cannot run its {spelling}: {error!r:.100}", file=sys.stderr)
    for way in [way for way, (_, answer) in ways.items() if not agrees(row, answer, expected)]:
        if way[0] == "weft":
            sys.exit(f"{row.name}: weft's answer is wrong")
        print(f"{row.name}: {way[0]}'s {way[1]} gives another answer, and is left out", file=sys.stderr)
        del ways[way]
    times = best_times({way: repeat for way, (repeat, _) in ways.items()}, options.seconds, torch.get_num_threads())
    listed = (f"{peer}{f' {spelling}' * (spelling != 'formula')} {figure(t)}" for (peer, spelling), t in times.items())
    print(f"{row.name}: {', '.join(listed)}", file=sys.stderr, flush=True)
    *read, written = (operand.bytes for operand in row.operands.values())
    kind = "int8" if "int8" in row.element else np.dtype(TYPES[row.element]).name
    limit = limits.limit(row.flops, sum(read) + row.weight_bytes, written, torch.get_num_threads(), kind, options.flags)
    return Figures(times.pop(("weft", "formula")), times, limit)


def chosen(rows: list[Row], options: argparse.Namespace) -> list[Row]:
    return [row for row in rows if options.only.search(row.name)] or sys.exit(
        f"no row matches '{options.only.pattern}'"
    )


def measure_all(rows: list[Row], options: argparse.Namespace) -> dict[int, list[Figures]]:
    """Each count of threads gets a process with that many cores, since XLA has no other setting for it."""
    libraries = native.build(
        rows, options.peers, Compiler(options.compiler, options.flags, options.eigen), options.jobs
    )
    limits.probes(options.flags)
    if options.build_only:
        sys.exit()

    def work(threads: int) -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what the peers print stays out of the tables
        os.environ["TVM_NUM_THREADS"] = str(threads)
        # M_TRIM_THRESHOLD and M_MMAP_MAX: a peer that allocates in each call is spared the page faults.
        ctypes.CDLL(None).mallopt(-1, 2**31 - 1), ctypes.CDLL(None).mallopt(-4, 0)
        warnings.simplefilter("ignore")
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        sending.send([measure(row, libraries, options) for row in rows])

    found, context = {}, multiprocessing.get_context("fork")
    for threads in options.threads:
        receiving, sending = context.Pipe(False)
        context.Process(target=work, args=[threads]).start()
        sending.close()
        try:
            found[threads] = receiving.recv()
        except EOFError:
            sys.exit(1)
    return found


def parser(command: str, description: str, **defaults) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        f"./run {command}", description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    made.add_argument("--only", type=re.compile, default="", help="a regular expression for rows")
    made.add_argument("--threads", type=int, nargs="+", choices=range(1, os.cpu_count() + 1), metavar="N")
    made.add_argument("--peers", nargs="+", choices=PEERS)
    made.add_argument("--compiler", default=Compiler.program, help="such as clang++-19 or nvcc")
    made.add_argument("--flags", default=NATIVE, help="for weft, Eigen and xtensor, as in --flags='-O2 -mavx2 -mfma'")
    made.add_argument("--eigen", default=Compiler.eigen, help="the folder of Eigen's headers")
    made.add_argument("--seconds", type=float, help="for each figure")
    made.add_argument("--jobs", type=int, default=os.cpu_count(), help="builds at a time")
    made.add_argument("--build-only", action="store_true")
    made.set_defaults(**defaults)
    return made
