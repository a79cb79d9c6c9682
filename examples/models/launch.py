"""Runs a model's example on a folder of weights, which it fetches from Hugging Face unless it is given one."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "gpt2": "distilbert/distilgpt2",
}


def fetch(model: str) -> Path:
    """Gives a folder with the model's weights, and its tokenizer or the names of its classes."""
    folder = Path(__file__).resolve().parents[2] / "build" / "weights" / model
    folder.mkdir(parents=True, exist_ok=True)
    for name in ["model.safetensors"] + ([] if model == "resnet18" else ["tokenizer.json"]):
        if not (folder / name).exists():
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(hf_hub_download(REPOSITORIES[model], name))
    if model == "resnet18" and not (folder / "labels.txt").exists():
        # timm's repository does not name ImageNet's classes.
        names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]
        (folder / "labels.txt").write_text("".join(f"{names[str(i)]}\n" for i in range(len(names))), "utf-8")
    return folder


def main() -> int:
    program = Path(sys.argv[1])
    model = program.name.removesuffix("_int8")
    parser = argparse.ArgumentParser(prog=f"./run example {program.name}", description=__doc__)
    parser.add_argument("arguments", nargs="+", help="the folder if there is one, then the program's own")
    if model != "resnet18":
        parser.add_argument("--text", action="store_true", help="take text in place of token ids")
    options = parser.parse_intermixed_args(sys.argv[2:])
    arguments: list[str] = options.arguments
    folder = Path(arguments.pop(0)) if os.path.isdir(arguments[0]) else fetch(model)
    if model == "resnet18" or not options.text:
        return subprocess.run([program, folder, *arguments], check=False).returncode

    if not (folder / "tokenizer.json").exists():
        parser.error(f"--text needs {folder / 'tokenizer.json'}")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    texts = arguments if model == "minilm" else arguments[:1]
    ids = [" ".join(map(str, tokenizer.encode(text).ids)) for text in texts]
    command: list[Path | str] = [program, folder, *ids, *arguments[len(texts) :]]
    done = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True)
    if model == "gpt2" and done.returncode == 0:
        print(texts[0] + tokenizer.decode([int(word) for word in done.stdout.split()]))
    else:
        print(done.stdout, end="")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
