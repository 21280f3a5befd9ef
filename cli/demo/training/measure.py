"""Measures `nestrnn demo` on the held-out words, or writes what PyTorch makes of 100 of them."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

import torch

import dictionary
from model import Pronouncer
from search import pronounce

ROUNDS = 7


def demo(command: list[str], words: list[str], *flags: str) -> str:
    return subprocess.run(
        [*command, "--json", *flags, "-"],
        input="\n".join(words),
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    ).stdout


def unstressed(phonemes: list[str]) -> list[str]:
    return [phoneme.rstrip("012") for phoneme in phonemes]


def spread(words: dictionary.Dictionary, count: int) -> list[str]:
    return list(words)[:: len(words) // count][:count]


def print_errors(command: list[str], words: dictionary.Dictionary) -> None:
    """A word with no answer counts as wrong."""
    right = sum(
        unstressed(answer["pronunciations"][0]["phonemes"])
        in map(unstressed, words[answer["word"]])
        for answer in map(json.loads, demo(command, list(words)).splitlines())
    )
    print(f"word error rate: {1 - right / len(words):.2%} of {len(words)} held-out words")


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def in_pytorch(model: Pronouncer, words: list[str], batch: int) -> None:
    for i in range(0, len(words), batch):
        pronounce(model, words[i : i + batch])


def print_speed(command: list[str], held_out: dictionary.Dictionary) -> None:
    """nestrnn's times are of the whole process, and PyTorch's of decoding alone."""
    first = statistics.median(seconds(partial(demo, command, ["colonel"])) for _ in range(21))
    print(f"start to first answer: {first * 1000:.1f} ms")
    model = Pronouncer.load()
    for batch, count in [(1, 512), (64, 1536)]:
        words = spread(held_out, count)
        ours = partial(demo, command, words, f"--batch-size={batch}")
        theirs = partial(in_pytorch, model, words, batch)
        pairs = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)]
        rates = [count / statistics.median(times) for times in zip(*pairs, strict=True)]
        ratio = statistics.median(b / a for a, b in pairs)
        print(f"batch {batch}: {rates[0]:.0f} words/s, PyTorch {rates[1]:.0f}: {ratio:.2f}x")


def print_reference(words: list[str]) -> None:
    model = Pronouncer.load()
    for word in words:
        for phonemes, score in pronounce(model, [word])[0]:
            print(word, f"{score:.6f}", *phonemes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["errors", "speed", "reference"])
    parser.add_argument("--program", default="build/bin/nestrnn")
    arguments, flags = parser.parse_known_args()
    torch.set_num_threads(1)
    words = dictionary.words(held_out=True)
    if arguments.what == "reference":
        print_reference(spread(words, 100))
    else:
        measure = print_errors if arguments.what == "errors" else print_speed
        measure([arguments.program, "demo", *flags], words)


if __name__ == "__main__":
    main()
