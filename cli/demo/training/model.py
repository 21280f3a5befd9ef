"""The pronouncer in PyTorch: the same network as pronouncer.cc, for training and comparison."""

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from dictionary import LETTERS

EMBEDDING, ENCODER, DECODER, ATTENTION = 48, 112, 192, 128
BOUNDARY = 0  # the token that both starts and ends a pronunciation
WEIGHTS = Path(__file__).parent.parent / "pronouncer.safetensors"


class Memory(NamedTuple):
    values: Tensor  # [B, S, 2 * ENCODER]
    keys: Tensor  # [B, DECODER, S]
    padding: Tensor  # bool [B, 1, S]


class State(NamedTuple):
    c: Tensor  # [B * beams, DECODER]
    h: Tensor
    attention: Tensor  # [B * beams, ATTENTION]


class Pronouncer(nn.Module):
    def __init__(self, phonemes: list[str], dropout: float = 0.0) -> None:
        super().__init__()
        self.symbols = phonemes
        self.letters = nn.Embedding(len(LETTERS), EMBEDDING)
        self.encoder = nn.LSTM(EMBEDDING, ENCODER, 2, bidirectional=True, dropout=dropout)
        self.initial = nn.Parameter(torch.zeros(4, 2, 1, ENCODER))  # each direction's c and h
        self.bridge = nn.Linear(2 * ENCODER, 2 * DECODER)
        self.phonemes = nn.Embedding(len(phonemes), EMBEDDING)
        self.decoder = nn.LSTMCell(EMBEDDING + ATTENTION, DECODER)
        self.keys = nn.Linear(2 * ENCODER, DECODER)
        self.attention = nn.Linear(DECODER + 2 * ENCODER, ATTENTION)
        self.logits = nn.Linear(ATTENTION, len(phonemes))
        self.dropout = nn.Dropout(dropout)

    def encode(self, words: list[str]) -> tuple[Memory, State]:
        lengths = torch.tensor([len(word) for word in words])
        longest = int(lengths.max())
        ids = [[LETTERS.index(letter) for letter in word.ljust(longest, "a")] for word in words]
        x = self.letters(torch.tensor(ids).T)
        c, h = (part.contiguous() for part in self.initial.expand(-1, -1, len(words), -1).unbind(1))
        if int(lengths.min()) == longest:  # much faster than a packed sequence
            values, (h, _) = self.encoder(x, (h, c))
        else:
            packed = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
            packed, (h, _) = self.encoder(packed, (h, c))
            values, _ = nn.utils.rnn.pad_packed_sequence(packed)
        values = self.dropout(values.transpose(0, 1))
        padding = torch.arange(longest) >= lengths[:, None, None]
        c, h = torch.tanh(self.bridge(torch.cat([h[2], h[3]], 1))).chunk(2, 1)
        memory = Memory(values, self.keys(values).transpose(1, 2), padding)
        return memory, State(c, h, torch.zeros(len(words), ATTENTION))

    def step(self, ids: Tensor, state: State, memory: Memory) -> tuple[Tensor, State]:
        """Logits [B * beams, phonemes] for what follows `ids`."""
        x = torch.cat([self.phonemes(ids), state.attention], 1)
        h, c = self.decoder(x, (state.h, state.c))
        scores = h.view(len(memory.values), -1, DECODER) @ memory.keys
        context = scores.masked_fill(memory.padding, -torch.inf).softmax(2) @ memory.values
        attention = torch.tanh(self.attention(torch.cat([h, context.flatten(0, 1)], 1)))
        return self.logits(self.dropout(attention)), State(c, h, attention)

    def save(self, path: Path) -> None:
        halves = {name: tensor.half() for name, tensor in self.state_dict().items()}
        save_file(halves, path, {"letters": LETTERS, "phonemes": " ".join(self.symbols)})

    @staticmethod
    def load(path: Path = WEIGHTS) -> "Pronouncer":
        with safe_open(path, "pt") as file:
            model = Pronouncer(file.metadata()["phonemes"].split())
            model.load_state_dict({name: file.get_tensor(name).float() for name in file.keys()})
        model.eval()
        return model
