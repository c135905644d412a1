"""A text as a fixed number of counts, for a critic."""

import re
import zlib

import numpy as np

BUCKETS = 128  # for hashed words and word pairs


def hashed_words(text: str) -> np.ndarray:
    """Its words and pairs of words, counted in buckets."""
    words = re.findall(r"\w+|\S", text.casefold())
    grams = words + [f"{first} {second}" for first, second in zip(words, words[1:], strict=False)]
    return np.bincount([zlib.crc32(gram.encode(errors="replace")) % BUCKETS for gram in grams], minlength=BUCKETS)
