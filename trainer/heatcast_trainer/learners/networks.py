"""Defines the networks. Each maps an `Encoder`'s output to one standardised number a row."""

import torch
from torch import Tensor, nn

from heatcast_trainer.learners.encoder import Encoder

# These set the transformer's size. Its time on a CPU grows with each of them.
_WIDTH = 64  # a multiple of the heads
_HEADS = 8
_LAYERS = 3
_DROPOUT = 0.1


class Network(nn.Module):
    batch_rows = 512
    learning_rate = 3e-3
    steps_per_round = 100  # between validations and checkpoints
    cpu_threads = 1  # Small matrices gain nothing from more, and on a busy machine lose a lot.

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.numeric = len(encoder.numeric)
        self.slots = [count + 1 for count in encoder.categories.values()]


class Mlp(Network):
    widths: tuple[int, ...] = (64, 64)
    activation: type[nn.Module] = nn.SiLU
    dropout = 0.1

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.layers = nn.Sequential()
        inputs = 2 * self.numeric + sum(self.slots)
        for width in self.widths:
            self.layers.append(nn.Linear(inputs, width))
            self.layers.extend([self.activation(), nn.Dropout(self.dropout)])
            inputs = width
        self.layers.append(nn.Linear(inputs, 1))

    def forward(self, encoded: Tensor) -> Tensor:
        return self.layers(encoded)  # type: ignore[no-any-return]


class WideMlp(Mlp):
    widths = (256, 128, 64)
    activation = nn.ReLU
    dropout = 0.2
    learning_rate = 1e-3


class FtTransformer(Network):
    """Implements the FT-Transformer (Gorishniy et al., 2021), with an MLP for each number."""

    batch_rows = 128
    learning_rate = 1e-3
    steps_per_round = 50
    cpu_threads = torch.get_num_threads()

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.numbers = _NumberTokenizer(self.numeric, _WIDTH)
        self.categories = nn.ModuleList(nn.Embedding(slots, _WIDTH) for slots in self.slots)
        self.cls = nn.Parameter(0.1 * torch.randn(1, 1, _WIDTH))
        self.blocks = nn.ModuleList(_Block(_WIDTH) for _ in range(_LAYERS))
        # Starting from the mean, a fit that is cut short is at least no worse than that.
        output = nn.Linear(_WIDTH, 1)
        for parameter in output.parameters():
            nn.init.zeros_(parameter)
        self.head = nn.Sequential(nn.LayerNorm(_WIDTH), nn.ReLU(), output)

    def forward(self, encoded: Tensor) -> Tensor:
        values, missing, *one_hots = encoded.split([self.numeric, self.numeric, *self.slots], dim=1)
        parts = [self.cls.expand(encoded.shape[0], 1, -1), self.numbers(values, missing)]
        for embed, one_hot in zip(self.categories, one_hots, strict=True):
            parts.append(embed(one_hot.argmax(dim=1, keepdim=True)))
        tokens = torch.cat(parts, dim=1)  # [row, 1 + feature, width]
        for block in self.blocks:
            # Only the CLS token reaches the head, so the last block computes no other.
            tokens = block(tokens, 1 if block is self.blocks[-1] else tokens.shape[1])
        return self.head(tokens[:, 0])  # type: ignore[no-any-return]


class _NumberTokenizer(nn.Module):
    """Turns each number into a token, by an MLP of its own (1 -> width / 2 -> width).

    Each feature also has a token for when it is missing.
    """

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        hidden = width // 2
        self.slope = nn.Parameter(torch.randn(features, hidden))
        self.knee = nn.Parameter(torch.randn(features, hidden))
        self.mix = nn.Parameter(0.3 * torch.randn(features, hidden, width) / hidden**0.5)
        self.bias = nn.Parameter(0.1 * torch.randn(features, width))
        self.when_missing = nn.Parameter(0.1 * torch.randn(features, width))

    def forward(self, values: Tensor, missing: Tensor) -> Tensor:
        hidden = torch.relu(values[..., None] * self.slope + self.knee)  # [row, feature, hidden]
        tokens = (hidden.transpose(0, 1) @ self.mix).transpose(0, 1)  # [row, feature, width]
        return tokens + self.bias + missing[..., None] * self.when_missing


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, tokens: Tensor, kept: int) -> Tensor:
        normed = self.norm(tokens)
        query, key, value = (
            part.unflatten(-1, (_HEADS, -1)).transpose(1, 2)  # [row, head, token, width / heads]
            for part in (self.query(normed[:, :kept]), self.key(normed), self.value(normed))
        )
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens[:, :kept] + self.dropout(self.out(attended.transpose(1, 2).flatten(2)))
        return tokens + self.dropout(self.feed_forward(tokens))  # type: ignore[no-any-return]
