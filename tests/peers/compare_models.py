"""Checks the examples that run published weights against PyTorch, on the same weights and inputs."""

import argparse
import subprocess
import sys

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms import v2
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from harness import ROOT

sys.path.append(str(ROOT / "examples" / "models"))
from launch import REPOSITORIES, fetch

PROGRAMS = ROOT / "build" / "models" / "examples" / "models"
TOLERANCE = 1e-4
TOKENS = 50


def run(name: str, *arguments) -> str:
    command = [PROGRAMS / name, fetch(name.removesuffix("_int8")), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def words(ids) -> str:
    return " ".join(str(int(each)) for each in ids)


def relative_error(actual: np.ndarray, expected: torch.Tensor) -> float:
    """The largest difference in any row, over that row's largest magnitude."""
    wanted = expected.numpy()
    assert actual.shape == wanted.shape
    return float((np.abs(actual - wanted).max(axis=1) / np.abs(wanted).max(axis=1)).max())


def resnet18(name: str) -> tuple[bool, str]:
    network = timm.create_model(f"hf-hub:{REPOSITORIES['resnet18']}", pretrained=True).eval()
    settings = network.pretrained_cfg
    steps = [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Resize(int(224 / settings["crop_pct"]), v2.InterpolationMode.BICUBIC),
        v2.CenterCrop(224),
        v2.Normalize(settings["mean"], settings["std"]),
    ]
    rng = np.random.default_rng(1)
    file, result = PROGRAMS / "image.png", PROGRAMS / "logits.npy"
    actual, expected = [], []
    for size in (640, 427), (150, 203), (224, 224):
        image = Image.fromarray(rng.integers(0, 256, (9, 9, 3), np.uint8)).resize(size)
        image.save(file)
        run(name, file, result)
        actual.append(np.load(result))
        expected.append(network(v2.Compose(steps)(image)[None]))
    error = relative_error(np.concatenate(actual), torch.cat(expected))
    return error < (TOLERANCE if name == "resnet18" else 0.1), f"the logits differ by {error:.1e}"


def minilm(name: str) -> tuple[bool, str]:
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORIES["minilm"])
    network = AutoModel.from_pretrained(REPOSITORIES["minilm"])
    sentences = ["A weaver passes the weft through the warp.", "Hello", "Looms are older than compilers. " * 19]
    errors = []
    for batch in sentences, sentences[:1]:
        inputs = tokenizer(batch, padding=True, return_tensors="pt")
        mask = inputs["attention_mask"][..., None]
        expected = torch.nn.functional.normalize((network(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1))
        lines = run(name, *(words(ids) for ids in tokenizer(batch)["input_ids"])).splitlines()
        errors.append(relative_error(np.loadtxt(lines, ndmin=2), expected))
    return np.max(errors) < TOLERANCE, f"the embeddings differ by {np.max(errors):.1e}"


def gpt2(name: str) -> tuple[bool, str]:
    """PyTorch reads weft's text. If it picks the same token at each position, it would have generated that text."""
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORIES["gpt2"])
    network = AutoModelForCausalLM.from_pretrained(REPOSITORIES["gpt2"])
    if name == "gpt2_int8":
        round_weights(network)
    same = []
    for prompt in (
        "The history of weaving begins",
        "A loom holds the warp, and the weaver adds the weft. " * 6 + "Today",
    ):
        ids = tokenizer(prompt)["input_ids"]
        made = [int(word) for word in run(name, words(ids), str(TOKENS)).split()]
        picked = network(torch.tensor([ids + made[:-1]])).logits[0, len(ids) - 1 :].argmax(1).tolist()
        same.append(sum(a == b for a, b in zip(made, picked, strict=True)))
    return same == [TOKENS] * len(same), f"{' and '.join(map(str, same))} of {TOKENS} tokens are the same"


def round_weights(network) -> None:
    """Rounds the weights of each product to 8 bits, with a scale for each output."""
    for name, layer in network.named_modules():
        if name.endswith(("c_attn", "c_proj", "c_fc", "lm_head")):
            scales = layer.weight.abs().amax(1 if name == "lm_head" else 0, keepdim=True) / 127
            layer.weight = torch.nn.Parameter((layer.weight / scales).round() * scales)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run compare models", description=__doc__)
    parser.add_argument("--int8", action="store_true", help="also the 8-bit examples, which take minutes to build")
    checks = {"resnet18": resnet18, "minilm": minilm, "gpt2": gpt2}
    if parser.parse_known_args()[0].int8:
        checks |= {"resnet18_int8": resnet18, "gpt2_int8": gpt2}
    subprocess.run(["bash", "-c", 'source ./run && build_models "$@"', "bash", *checks], cwd=ROOT, check=True)
    torch.set_grad_enabled(False)
    outcomes = {name: check(name) for name, check in checks.items()}
    for name, (agrees, text) in outcomes.items():
        print(f"{name}: {text}{'' if agrees else ': FAILED'}")
    sys.exit(0 if all(agrees for agrees, _ in outcomes.values()) else 1)


if __name__ == "__main__":
    main()
