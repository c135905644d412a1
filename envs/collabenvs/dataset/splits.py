"""Which split each row is in: the one that the data names, or one drawn by a hash."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from collabenvs.dataset.cells import label
from collabtrain import UsageError

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
UNNAMED, LEFT_OUT = -1, -2
VALIDATION_SHARE = 0.1
ENOUGH_ROWS = 30  # up to which a held-out split of a small dataset is filled, where its hashes give it too few
FEWEST_GROUPS = 5
_WORDS = dict.fromkeys(["train", "training", "trainset"], TRAIN)
_WORDS |= dict.fromkeys(["validation", "validate", "valid", "val", "dev", "development", "devset"], VALIDATION)
_WORDS |= dict.fromkeys(["test", "testing", "testset", "holdout", "heldout", "eval", "evaluation"], TEST)


@dataclass(frozen=True)
class Division:
    """The settings that decide the splits."""

    chosen: tuple[tuple[str, int], ...]  # a name in the data, and its split
    validation_share: float | None
    test_share: float
    by_context: bool
    ignores_answers: bool = False


class Name(NamedTuple):
    """What the data calls a row's split."""

    part: str  # its file, sheet or split on the Hub
    cell: str  # in its `split` column


def named_splits(places: Mapping[Name, str], chosen: Mapping[str, int]) -> dict[Name, int]:
    """The split of each name. `places` says where each first occurs."""
    known = sorted({text for name in places for text in name if text})
    for wanted in chosen:
        if not any(_is_called(text, wanted) for text in known):
            raise UsageError(f"The data has no split {wanted!r}. It has: {_listed(known)}. Mend the setting splits.")
    words = _splits_by_text(known)
    has_training_part = any(words[name.part] == {TRAIN} for name in places)
    splits = {}
    for name, place in places.items():
        # The column decides, unless it would put a held-out file's rows among those of a training file.
        is_overruled = has_training_part and words[name.cell] == {TRAIN} and words[name.part]
        deciding = name.cell if words[name.cell] and not is_overruled else name.part
        texts = [deciding] if words[name.cell] else [name.cell, name.part]
        picked = [split for text in texts for wanted, split in chosen.items() if _is_called(text, wanted)]
        usual = words[deciding]
        if name.cell and not words[name.cell] and usual == {TRAIN}:  # it may be meant to be held out
            usual = set()
        if picked:
            splits[name] = picked[0]
        elif len(usual) == 1:
            splits[name] = LEFT_OUT if min(usual) in chosen.values() else min(usual)
        elif not name.cell and _may_go_unnamed(name, places, words):
            splits[name] = LEFT_OUT if TRAIN in chosen.values() else UNNAMED
        elif chosen:
            splits[name] = LEFT_OUT
        else:
            raise _unknown(name, place, known)
    return splits


def _splits_by_text(known: Sequence[str]) -> dict[str, set[int]]:
    """The splits that the words of each name stand for."""
    words = {text: _splits_in(text) for text in ("", *known)}
    # An "eval" beside a test split is what a trainer evaluates on.
    evals = [text for text in known if words[text] == {TEST} and "eval" in text.lower() and "test" not in text.lower()]
    others = set().union(*(splits for text, splits in words.items() if text not in evals))
    if TEST in others and VALIDATION not in others:
        words |= {text: {VALIDATION} for text in evals}
    return words


def _may_go_unnamed(name: Name, names: Mapping[Name, str], words: Mapping[str, set[int]]) -> bool:
    """Not a file beside those of splits, nor a blank cell where training rows are marked too."""
    beside_splits = any(words[other.part] for other in names)
    beside_training = any(other.part == name.part and TRAIN in words[other.cell] for other in names)
    return not beside_splits and not beside_training


def _unknown(name: Name, place: str, known: Sequence[str]) -> UsageError:
    text = name.cell or name.part
    if not text:
        return UsageError(f"{place}: its 'split' is empty. Write train, validation or test there.")
    return UsageError(
        f"{place}: it is not clear which split {text[:60]!r} is. Call it train, validation or test, or choose among "
        f"{_listed(known)}, as in --game_args '{json.dumps({'splits': {'test': text[:60]}})}'."
    )


def _splits_in(text: str) -> set[int]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()
    words = re.findall("[a-z]+", re.sub(r"(hold|held)[\W_]out", r"\1out", spaced))
    return set() if {"not", "non", "no"} & set(words) else {_WORDS[word] for word in words if word in _WORDS}


def _is_called(text: str, wanted: str) -> bool:
    """A file goes by its name, with or without its ending, or by its folder."""
    names = {label(text), *map(label, text.split("/"))} - {""}
    return label(wanted) in names or label(re.sub(r"\.[a-z]+(\.gz)?$", "", wanted)) in names


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) or "none"


class Contexts:
    """Which rows hold which texts. The first text of a row is its whole context, and the others are its passages."""

    def __init__(self, hashes: np.ndarray, counts: np.ndarray) -> None:
        starts = np.cumsum(counts) - counts
        self._wholes = hashes[starts]
        self._rows = np.repeat(np.arange(len(counts)), counts)
        _, self._texts, holders = np.unique(hashes, return_inverse=True, return_counts=True)
        self._share = holders[self._texts] / len(counts)
        self._is_whole = np.zeros(len(hashes), bool)
        self._is_whole[starts] = True

    def groupings(self, own_lots: np.ndarray) -> Iterator[np.ndarray]:
        """Lots that are equal for rows with any passage in common, and then for those with the same whole context."""
        count = len(own_lots)
        rare = self._share <= 1 / FEWEST_GROUPS  # a standing instruction would join all the rows
        for links in (self._is_whole | rare, self._is_whole):
            edges = (self._rows[links], count + self._texts[links])
            graph = coo_array((np.ones(links.sum(), bool), edges), shape=(count + len(self._texts),) * 2)
            groups = connected_components(graph, directed=False)[1][:count]
            least = np.full(groups.max() + 1, np.iinfo(np.uint64).max, np.uint64)
            np.minimum.at(least, groups, self._wholes)
            # The low half of the least hash is as even as any. A row that shares nothing keeps its own lot.
            yield np.where(np.bincount(groups)[groups] > 1, least[groups].astype(np.uint32), own_lots)

    def overlap(self, splits: np.ndarray, split: int) -> int:
        """How many rows of a split have a text that a training row has, unless it is a passage of every row."""
        telling = self._is_whole | (self._share < 1)
        trained = np.isin(self._texts, self._texts[splits[self._rows] == TRAIN])
        return len(np.unique(self._rows[telling & trained & (splits[self._rows] == split)]))


def divide(named: np.ndarray, lots: np.ndarray, contexts: Contexts, division: Division, lacks: set[int]) -> np.ndarray:
    """The splits that the dataset `lacks` are drawn from its training rows."""
    free = named <= TRAIN
    for grouped in contexts.groupings(lots) if division.by_context else ():
        if np.array_equal(grouped, lots):
            break
        fewest_tests = min(ENOUGH_ROWS, int(free.sum() * division.test_share))
        splits = _draw(named, grouped, division, lacks, fewest_tests)
        wanted = lacks - {split for split, share in _shares(division).items() if not share}
        is_whole = all((splits == split).any() for split in wanted) and (splits == TRAIN).sum() >= free.sum() / 4
        if is_whole and len(np.unique(grouped[free])) >= FEWEST_GROUPS:
            return splits
    return _draw(named, lots, division, lacks, fewest_tests=0)


def _shares(division: Division) -> dict[int, float]:
    validation = VALIDATION_SHARE if division.validation_share is None else division.validation_share
    return {TEST: division.test_share, VALIDATION: validation}


def _draw(named: np.ndarray, lots: np.ndarray, division: Division, lacks: set[int], fewest_tests: int) -> np.ndarray:
    splits = np.maximum(named, TRAIN).astype(np.int8)
    fewest = {TEST: fewest_tests, VALIDATION: 0}
    if division.validation_share is None:
        fewest[VALIDATION] = min(ENOUGH_ROWS, int((splits == TRAIN).sum()) // 4)
    # From opposite ends, so that a larger share keeps every held-out row in its split.
    places = {TEST: lots / 2**32, VALIDATION: (2**32 - 1 - lots.astype(np.int64)) / 2**32}
    for split, share in _shares(division).items():
        if split not in lacks:
            continue
        free = splits == TRAIN
        drawn = free & (places[split] < share)
        if drawn.sum() < fewest[split] <= free.sum():
            more = free & (places[split] <= np.sort(places[split][free])[fewest[split] - 1])
            if 2 * more.sum() <= free.sum():  # or one large group would leave little to train on
                drawn = more
        splits[drawn] = split
    return splits
