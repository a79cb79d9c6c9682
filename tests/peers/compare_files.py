"""Files of every element type pass from NumPy and safetensors through weft and back, and must keep their bits."""

import os
import shlex
import subprocess
import sys

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from harness import ROOT, build, parse_options

# In the order of copy_files.cpp.
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = ["float16", "float32", "float64", "bool", *INTEGERS, "bfloat16"]
ROUNDED = [torch.bfloat16, torch.float16, torch.float32]
PREFIX = "модель."


def draw(random, name, shape):
    if "float" in name:
        values = random.standard_normal(shape) * 10.0 ** random.uniform(-8, 3, shape)
        return torch.tensor(np.where(random.random(shape) < 0.01, -np.inf, values)).to(getattr(torch, name))
    low, high = (0, 1) if name == "bool" else (np.iinfo(name).min, np.iinfo(name).max)
    return torch.from_numpy(random.integers(low, high, shape, name, endpoint=True))


def as_array(tensor):
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def same(a, b):
    return (a.dtype, a.shape, as_array(a).tobytes()) == (b.dtype, b.shape, as_array(b).tobytes())


def exchange(random, command):
    """Gives a line for each tensor that differs."""
    tensors = {
        f"{number}.{field}": draw(random, name, shape)
        for number, name in enumerate(TYPES)
        for field, shape in (("scalar", ()), ("cube", tuple(random.choice([0, 1, 3, 7, 20, 33], 3))))
    }
    metadata = {"note": 'a "}"\n'} if random.integers(2) else None
    save_file({PREFIX + key: tensor for key, tensor in tensors.items()}, "theirs.safetensors", metadata)
    for key, tensor in tensors.items():
        array = as_array(tensor)
        array = array.astype(array.dtype.newbyteorder(random.choice(["<", ">"])), order=random.choice(["C", "F"]))
        with open(f"theirs.{key}.npy", "wb") as file:
            np.lib.format.write_array(file, array, (int(random.integers(1, 4)), 0))
    subprocess.run(command, check=True)

    ours, rounded = load_file("ours.safetensors"), load_file("rounded.safetensors")
    for key, tensor in tensors.items():
        number = int(key.split(".")[0])
        if not same(ours[PREFIX + key], tensor):
            yield f"safetensors: {key} differs"
        if number < len(ROUNDED) and not same(rounded[key], tensor.to(ROUNDED[number])):
            yield f"safetensors: {key} differs as {ROUNDED[number]}"
        if not same(torch.from_numpy(np.load(f"ours.{key}.npy")), torch.from_numpy(as_array(tensor))):
            yield f"npy: {key} differs"


def main():
    options = parse_options()
    folder = ROOT / "build" / "compare" / "files"
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    build(ROOT / "tests" / "peers" / "copy_files.cpp", folder / "copy_files", shlex.split(options.flags))
    command = [*shlex.split(options.runner), folder / "copy_files"]
    found = [list(exchange(np.random.default_rng([options.seed, turn]), command)) for turn in range(options.count)]
    print(
        *(line for lines in found for line in lines), f"files: {found.count([])} of {len(found)} sets agree", sep="\n"
    )
    sys.exit(1 if any(found) else 0)


if __name__ == "__main__":
    main()
