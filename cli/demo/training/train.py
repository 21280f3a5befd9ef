"""Trains the pronouncer on nine tenths of the dictionary, and saves it as float16."""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

import dictionary
from model import BOUNDARY, WEIGHTS, Pronouncer

BATCH, LEARNING_RATE, DROPOUT, IGNORED = 128, 4e-3, 0.1, -100

Example = tuple[str, list[int]]


def batches(examples: list[Example]) -> list[list[Example]]:
    """In random order. The words of a batch have one length, so that little is padding."""
    by_length: dict[int, list[Example]] = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        by_length[len(example[0])].append(example)
    found = [same[i : i + BATCH] for same in by_length.values() for i in range(0, len(same), BATCH)]
    return random.sample(found, len(found))


def loss_of(model: Pronouncer, batch: list[Example]) -> Tensor:
    rows = [torch.tensor([*ids, BOUNDARY]) for _, ids in batch]
    targets = nn.utils.rnn.pad_sequence(rows, padding_value=IGNORED)
    memory, state = model.encode([word for word, _ in batch])
    previous = torch.full((len(batch),), BOUNDARY)
    steps = []
    for target in targets:
        logits, state = model.step(previous, state, memory)
        steps.append(logits)
        previous = target.clamp(min=BOUNDARY)
    return nn.functional.cross_entropy(torch.cat(steps), targets.flatten(), label_smoothing=0.02)


def train(epochs: int) -> Pronouncer:
    words = dictionary.words(held_out=False)
    phonemes = ["#", *sorted({sound for each in words.values() for one in each for sound in one})]
    examples = [
        (word, [phonemes.index(sound) for sound in one])
        for word, each in words.items()
        for one in each
    ]
    model = Pronouncer(phonemes, DROPOUT)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    steps = epochs * len(batches(examples))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.1)
    for epoch in range(epochs):
        losses = []
        for batch in batches(examples):
            optimizer.zero_grad()
            loss = loss_of(model, batch)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch + 1}: loss {sum(losses) / len(losses):.4f}", flush=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    torch.manual_seed(arguments.seed)
    torch.set_num_threads(1)  # the order of sums, and so the result, depends on the thread count
    torch.set_flush_denormal(True)
    train(arguments.epochs).save(arguments.output)


if __name__ == "__main__":
    main()
