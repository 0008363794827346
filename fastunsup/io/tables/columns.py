"""Choose a table's columns by name or number, and find the same ones in each file."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .source import Source, folded

_log = logging.getLogger(__name__)
# A message lists only this many names of columns, so that it stays readable for a wide table.
_MOST_LISTED = 8


class Choice(NamedTuple):
    """The indices of the chosen columns in one source, by their role."""

    features: list[int]
    ids: list[int]
    weight: list[int]  # the index of the weight column, or empty if there is none


def brief(names: Sequence[str]) -> str:
    return ", ".join([*names[:_MOST_LISTED], "..."] if len(names) > _MOST_LISTED else names)


def by_name(source: Source, names: Iterable[str]) -> list[int]:
    """Return the indices of the named columns, matched exactly or else ignoring case and spacing.

    The name of a list column stands for all its elements.
    """
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for i, name in enumerate(source.names):
        for key in dict.fromkeys([name, re.sub(r"\[\d+\]$", "", name)]):
            exact.setdefault(key, []).append(i)
            loose.setdefault(folded(key), []).append(i)
    places = []
    for name in names:
        if not (found := exact.get(name) or loose.get(folded(name))):
            raise ValueError(f"{source.path} has no column {name!r}; it has {brief(source.names)}")
        if len({folded(source.names[i]) for i in found}) < len(found):
            raise ValueError(f"{source.path} has {len(found)} columns named {name!r}")
        places += found
    return places


def _chosen(source: Source, words: Iterable[str]) -> list[int]:
    """Return the indices of the columns that the words select, without duplicates.

    Each word is a name, a number from 1, or a range of either such as 2..5.
    """

    def one(word: str, *others: str) -> list[int]:
        by_place = word.isdecimal() and not {word, *others} <= set(source.names)
        return (
            [int(word) - 1]
            if by_place and 0 < int(word) <= len(source.names)
            else by_name(source, [word])
        )

    places: list[int] = []
    for word in map(str, words):
        low, dots, high = word.partition("..")
        if not dots or word in source.names:
            places += one(word)
        elif not (span := range(one(low, high)[0], one(high, low)[-1] + 1)):
            raise ValueError(f"The range of columns {word} runs backwards")
        else:
            places += span
    return list(dict.fromkeys(places))


def choose(
    source: Source, columns: Sequence[str], ids: Sequence[str], weight: str | None
) -> Choice:
    weights, wanted = _chosen(source, [weight] if weight else []), _chosen(source, columns)
    carried = list(
        dict.fromkeys([*(i for i in source.own_ids if i not in wanted), *_chosen(source, ids)])
    )
    if twice := [source.names[i] for i, n in Counter(wanted + carried + weights).items() if n > 1]:
        raise ValueError(f"Column {twice[0]} can be only one of a feature, an id and the weight")
    features = wanted or [i for i in range(len(source.names)) if i not in carried + weights]
    if not features or len(weights) > 1:
        raise ValueError(f"{source.path}: there must be a feature, and at most one weight column")
    for name in (source.names[i] for i in features if not wanted):
        if re.fullmatch(r"(.*[_ ])?id|index", folded(name)):
            _log.warning("Column %s is used as a feature. If it labels rows, pass --id", name)
    by_name(source, (source.names[i] for i in features))  # raises if a feature's name is ambiguous
    return Choice(features, carried, weights)


def match(source: Source, first: Source, choice: Choice, only_these: bool) -> Choice:
    """Return the indices in `source` of the columns that `choice` selects in `first`.

    Columns are matched by name if both files have names, and otherwise by position. With
    `only_these`, a named column that is not chosen is an error.
    """
    if not (source.named and first.named):
        if len(source.names) != len(first.names):
            raise ValueError(
                f"{source.path} has {len(source.names)} columns, but {first.path} has "
                f"{len(first.names)}"
            )
        return choice
    found = Choice(*(by_name(source, (first.names[i] for i in places)) for places in choice))
    used = {*found.features, *found.ids, *found.weight, *source.own_ids}
    if only_these and (extra := [name for i, name in enumerate(source.names) if i not in used]):
        raise ValueError(
            f"{source.path} has columns that {first.path} lacks: {brief(extra)}. "
            "Choose with --columns"
        )
    return found
