"""The torch side of clinical data: rows to a matrix, and small convolutional networks over that matrix."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from imaging.clinical.cells import Rows, Sheet
from imaging.clinical.encoding import Encoding
from imaging.clinical.sentences import SentenceEncoder, fetch
from imaging.clinical.wording import FIRST_WORD, PADDING, UNKNOWN

_BAG = 2000  # the commonest words, which classical models see
_TEXT_WEIGHT = 6.0  # the length of a text's vector, beside columns of unit variance
_COLUMN_FILTERS, _COLUMN_FEATURES = 8, 32
_EMBEDDING, _TEXT_FILTERS = 48, 96


class Reader(nn.Module):
    """Applies an encoding. A pretrained text encoder is part of the state dict."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.encoding = encoding
        self.sentences = SentenceEncoder() if encoding.text and encoding.text.encoder else None

    @classmethod
    def fresh(cls, encoding: Encoding) -> Self:
        """For training. Without this, a pretrained text encoder stays empty until a state dict is loaded."""
        made = cls(encoding)
        if encoding.text and encoding.text.encoder:
            made.sentences = fetch(encoding.text.encoder)
        return made

    def encode(self, rows: Rows) -> Tensor:
        sheet, text = Sheet.of(rows), self.encoding.text
        parts = [self.encoding.numbers(sheet)]
        if text and text.wording:
            parts.append(text.wording.encode(sheet.cells(text.column)))
        elif text and self.sentences:
            parts.append(_TEXT_WEIGHT * self.sentences.embed(sheet.cells(text.column)))
        return torch.from_numpy(np.concatenate(parts, axis=1, dtype=np.float32))

    def flat(self, matrix: Tensor) -> Tensor:
        """As classical models take it, with a text's words counted and weighted by their rarity (TF-IDF)."""
        text, start = self.encoding.text, self.encoding.feature_width
        if not (text and text.wording):
            return matrix
        rarities, words = matrix.new_tensor(text.wording.rarities[:_BAG]), matrix[:, start:].long()
        words = words * (words < FIRST_WORD + len(rarities))
        counts = matrix.new_zeros(len(matrix), FIRST_WORD + len(rarities)).scatter_add(
            1, words, matrix.new_ones(words.shape)
        )
        bag = nn.functional.normalize(counts[:, FIRST_WORD:].sqrt() * rarities)
        return torch.cat([matrix[:, :start], _TEXT_WEIGHT * bag], 1)


class WordFeatures(nn.Module):
    """Word embeddings and a 1D convolution over them: the strongest answer of each filter, and the mean embedding."""

    width = _TEXT_FILTERS + _EMBEDDING

    def __init__(self, words: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(FIRST_WORD + words, _EMBEDDING, padding_idx=PADDING)
        self.embedding.weight.data *= 0.1
        self.convolution = nn.Conv1d(_EMBEDDING, _TEXT_FILTERS, 3, padding=1)

    def forward(self, numbers: Tensor) -> Tensor:
        words = numbers.long()
        present = (words != PADDING)[:, None]
        if self.training:
            words = words.masked_fill(present[:, 0] & (torch.rand_like(numbers) < 0.25), UNKNOWN)
        vectors = self.embedding(words).transpose(1, 2)
        strongest = (self.convolution(vectors).relu() * present).max(2).values
        return torch.cat([strongest, vectors.sum(2) / present.sum(2).clamp(1).sqrt()], 1)


class LearntFeatures(nn.Module):
    """From the matrix to `width` features: a 1D CNN over the columns, beside one over the text."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.start, self.width, text = encoding.feature_width, 0, encoding.text
        self.columns: nn.Module | None = None
        self.text: nn.Module | None = None
        if self.start:
            self.width += _COLUMN_FEATURES
            self.columns = nn.Sequential(
                nn.Conv1d(1, _COLUMN_FILTERS, 3, padding=1),
                nn.GELU(),
                nn.Flatten(),
                nn.Dropout(0.1),
                nn.Linear(_COLUMN_FILTERS * self.start, _COLUMN_FEATURES),
                nn.GELU(),
            )
        if text:
            self.width += WordFeatures.width
            on_vector = nn.Sequential(nn.Dropout(0.1), nn.Linear(text.width, WordFeatures.width), nn.GELU())
            self.text = nn.Sequential(
                WordFeatures(len(text.wording.words)) if text.wording else on_vector, nn.Dropout(0.3)
            )

    def forward(self, matrix: Tensor) -> Tensor:
        parts = (self.columns, matrix[:, None, : self.start]), (self.text, matrix[:, self.start :])
        return torch.cat([network(own) for network, own in parts if network is not None], 1)


class ClinicalBranch(Reader):
    """The clinical side of a joint network. `encode` gives the matrix, and the module turns it into features."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__(encoding)
        self.features = LearntFeatures(encoding)
        self.width = self.features.width

    def forward(self, matrix: Tensor) -> Tensor:
        features: Tensor = self.features(matrix)
        return features
