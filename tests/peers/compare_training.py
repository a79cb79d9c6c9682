"""The Fashion-MNIST example beside PyTorch: its weights, the time of a step, and its loss on two processes."""

import argparse
import gzip
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from harness import ROOT, build

DATA = Path("/usr/share/datasets/fashion-mnist")
BATCH = 64
# Containers run as root, and may have one core.
TWO_PROCESSES = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
        self.hidden, self.output = nn.Linear(32 * 7 * 7, 128), nn.Linear(128, 10)

    def forward(self, pixels):
        x = pixels[:, None] / 255
        for layer in (self.conv1, self.conv2):
            x = functional.max_pool2d(layer(x), 2).relu()
        return self.output(self.hidden(x.flatten(1)).relu())


def samples(stem, data=DATA):
    def read(name, header):
        return torch.from_numpy(np.frombuffer(gzip.decompress((data / name).read_bytes()), np.uint8)[header:].copy())

    return read(f"{stem}-images-idx3-ubyte.gz", 16).view(-1, 28, 28), read(f"{stem}-labels-idx1-ubyte.gz", 8).long()


def write_first_samples(folder, count):
    for stem in ("train", "t10k"):
        for name, items in zip(("images-idx3", "labels-idx1"), samples(stem), strict=True):
            header = np.array([0x800 + items.dim(), count, *items.shape[1:]], ">u4").tobytes()
            (folder / f"{stem}-{name}-ubyte.gz").write_bytes(gzip.compress(header + items[:count].byte().numpy().tobytes()))


def peer_milliseconds(threads, layout, steps=100):
    """The median step, with the fused Adam."""
    torch.set_num_threads(threads)
    pixels, labels = samples("train")
    network = Network().to(memory_format=layout)
    optimizer, times = torch.optim.Adam(network.parameters(), 3e-3, fused=True), []
    for picks in torch.randperm(len(labels)).split(BATCH)[:steps]:
        start = time.perf_counter()
        optimizer.zero_grad()
        functional.cross_entropy(network(pixels[picks]), labels[picks]).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times))


def train(command, weights, threads, data):
    """One epoch. Gives the losses that it prints, its accuracy, and its median step."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    text = subprocess.check_output([*command, weights, "1", data], env=environment, text=True)
    accuracy, milliseconds = re.search(r"accuracy (\S+)%  (\S+) ms", text).groups()
    return np.array(re.findall(r"loss (\S+)", text), float), float(accuracy), float(milliseconds)


def main():
    parser = argparse.ArgumentParser(prog="./run compare training")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "compare" / "training", help="for the programs")
    parser.add_argument("--quick", action="store_true", help="train for ten steps, and time nothing")
    options = parser.parse_known_args()[0]
    folder, data = options.folder, options.folder if options.quick else DATA
    folder.mkdir(parents=True, exist_ok=True)
    mpi = subprocess.run(["mpicc", "--showme"], check=True, capture_output=True, text=True).stdout.split()[1:]
    flags = ["-march=native", "-fopenmp", "-DOMPI_SKIP_MPICXX", *mpi, "-lz"]
    program, weights = folder / "fashion_mnist", folder / "weights.safetensors"
    build(ROOT / "tests" / "programs" / "mpi_sum.cpp", folder / "mpi_sum", flags)
    subprocess.run([*TWO_PROCESSES, folder / "mpi_sum"], check=True)
    build(ROOT / "examples" / "training" / "fashion_mnist.cpp", program, ["-O0" if options.quick else "-O2", *flags])

    if options.quick:
        write_first_samples(folder, 10 * BATCH)
        losses, accuracy, _ = train([program], weights, 1, data)
    for threads in () if options.quick else (2, 1):
        losses, accuracy, own = train([program], weights, threads, data)
        plain, last = (peer_milliseconds(threads, form) for form in (torch.contiguous_format, torch.channels_last))
        print(f"{threads} threads: weft {own:.2f} ms a step, PyTorch {plain:.2f}, and {last:.2f} with channels_last")

    network = Network()
    network.load_state_dict(load_file(weights))
    pixels, labels = samples("t10k", data)
    with torch.no_grad():
        loaded = 100 * float((network(pixels).argmax(1) == labels).double().mean())
    print(f"test accuracy after one epoch: {accuracy:.2f}%, and {loaded:.2f}% with these weights in PyTorch")

    shared, shared_accuracy, own = train([*TWO_PROCESSES, program], weights, 1, data)
    # Sums in another order round differently, and training amplifies that.
    early, late = np.abs(shared - losses)[:10].max(), np.abs(shared - losses).max()
    print(
        f"2 processes: {own:.2f} ms a step, {shared_accuracy:.2f}%; the loss differs by {early:.1e}, later {late:.1e}"
    )
    sys.exit(0 if accuracy > (50 if options.quick else 88) and abs(loaded - accuracy) < 0.05 and early < 1e-4 and late < 0.05 else 1)


if __name__ == "__main__":
    main()
