"""Beam search in PyTorch, by the same rules as nestrnn's."""

import torch

from model import BOUNDARY, Pronouncer, State

MAX_PHONEMES = 128

Hypothesis = tuple[list[str], float]


def pronounce(model: Pronouncer, words: list[str], width: int = 4) -> list[list[Hypothesis]]:
    """Each word's phonemes and log-probabilities, the best first."""
    with torch.inference_mode():
        batch, vocabulary = len(words), len(model.symbols)
        memory, state = model.encode(words)
        state = State(*(leaf.repeat_interleave(width, 0) for leaf in state))
        scores = torch.tensor([0.0] + [-torch.inf] * (width - 1)).repeat(batch)
        ids = torch.full((batch * width,), BOUNDARY)
        ended = torch.zeros(batch * width, dtype=torch.bool)
        after_end = torch.where(torch.arange(vocabulary) == BOUNDARY, 0.0, -torch.inf)
        first_rows = torch.arange(batch)[:, None] * width
        history = torch.zeros(batch * width, 0, dtype=torch.int64)
        while history.shape[1] < MAX_PHONEMES and not ended.all():
            logits, state = model.step(ids, state, memory)
            totals = scores[:, None] + torch.where(ended[:, None], after_end, logits.log_softmax(1))
            best, chosen = totals.view(batch, -1).topk(width)
            parents = (chosen // vocabulary + first_rows).flatten()
            scores, ids = best.flatten(), (chosen % vocabulary).flatten()
            ended = ids == BOUNDARY
            state = State(*(leaf[parents] for leaf in state))
            history = torch.cat([history[parents], ids[:, None]], 1)
    found = [
        ([model.symbols[token] for token in row if token != BOUNDARY], score)
        for row, score in zip(history.tolist(), scores.tolist(), strict=True)
    ]
    return [found[i : i + width] for i in range(0, len(found), width)]
