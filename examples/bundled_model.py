"""A small sentiment classifier that needs no download. It trains in a moment, on sentences made from word lists."""

from __future__ import annotations

import random
import re

import torch
from torch import nn

NEGATIVE = ["dull", "awful", "boring", "cold", "waste", "worst", "broke", "tedious"]
POSITIVE = ["wonderful", "great", "warm", "loved", "best", "funny", "recommend", "delight"]
LABELS = ["NEGATIVE", "POSITIVE"]
PADDING, UNKNOWN = 0, 1
TOKENS = {word: token for token, word in enumerate(NEGATIVE + POSITIVE, UNKNOWN + 1)}


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(TOKENS) + 2, 64)
        self.encoder = nn.TransformerEncoderLayer(64, 2, 64, dropout=0, batch_first=True)
        self.head = nn.Linear(64, len(LABELS))

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.encoder(self.embedding(tokens), src_key_padding_mask=mask == 0)
        logits: torch.Tensor = self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
        return logits


def tokenize(sentences: list[str]) -> tuple[torch.Tensor, torch.Tensor]:
    rows = [
        torch.tensor([TOKENS.get(word, UNKNOWN) for word in re.findall(r"\w+", text.lower())]) for text in sentences
    ]
    tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)
    return tokens, (tokens != PADDING).long()


def train() -> Classifier:
    torch.manual_seed(0)
    choose = random.Random(0)
    labels = [index % 2 for index in range(64)]
    sentences = ["so " * choose.randint(1, 9) + choose.choice(POSITIVE if label else NEGATIVE) for label in labels]
    inputs = tokenize(sentences)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(*inputs), torch.tensor(labels)).backward()
        optimizer.step()
    return model.eval()
