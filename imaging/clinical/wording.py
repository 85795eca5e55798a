"""Free text as the numbers of its words."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from imaging.core.schema import Schema
from imaging.data.words import MISSING, fold
from imaging.evaluation.intervals import Codes

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2
FEWEST_WRITERS = 2  # patients whose text must hold a word for the model to keep it
_MOST_WORDS, _LONGEST = 8000, 512
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")
_LONG_NUMBER = re.compile(r"\d{4,}")


class Wording(Schema):
    """`words` run from the commonest down, each with its inverse document frequency. `length` words a text count."""

    words: tuple[str, ...]
    rarities: tuple[float, ...]
    length: int = Field(gt=0, le=_LONGEST)

    @classmethod
    def fit(cls, texts: Sequence[str], patients: Codes) -> Self:
        split, used = [words_of(text) for text in texts], defaultdict[int, set[str]](set)
        for patient, words in zip(patients.tolist(), split, strict=True):
            used[patient].update(words)
        counts = Counter(word for words in used.values() for word in words)
        kept = sorted((word for word in counts if counts[word] >= FEWEST_WRITERS), key=lambda w: (-counts[w], w))
        return cls(
            words=tuple(kept[:_MOST_WORDS]),
            rarities=tuple(round(1 + math.log((1 + len(used)) / (1 + counts[w])), 3) for w in kept[:_MOST_WORDS]),
            length=int(np.clip(1.25 * np.quantile([len(words) for words in split], 0.99), 8, _LONGEST)),
        )

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        numbers = {word: number for number, word in enumerate(self.words, FIRST_WORD)}
        matrix = np.full((len(texts), self.length), PADDING, np.float32)
        for row, text in zip(matrix, texts, strict=True):
            words = words_of(text)[: self.length]
            row[: len(words)] = [numbers.get(word, UNKNOWN) for word in words]
        return matrix

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if len(self.words) != len(self.rarities):
            raise ValueError("the words do not fit their rarities.")
        return self


def words_of(text: str) -> list[str]:
    """Long numbers, which are ids and dates more often than not, all read alike."""
    text = fold(text)
    return [] if text.strip() in MISSING else _WORD.findall(_LONG_NUMBER.sub("0000", text))
