"""When two values are the same class, however they are spelt."""

import collections
import functools
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._kernels.layout import Floats
from .._values.names import folded
from .losses import is_missing

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}
_INITIALS = {word[0]: truth for word, truth in TRUTHS.items()}
_NUMERAL = re.compile(r"[-+]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})(e[-+]?\d\d?)?", re.ASCII)
_MOST_REMEMBERED = 1024  # classes or spellings, of the labels and of each model
_ENOUGH_TO_MEET = 16  # samples, after which a model that shares no class with the labels is suspect
_EVEN = 0.5  # which predicts false, as in scikit-learn
_THE_OTHER = "the  other class"  # no folded text has two spaces
LABELS = ("labels",)  # stands where a model would


def class_key(value: Any, *, initials: bool = True) -> Hashable:
    """What is equal for the spellings of one class: a number, folded text, or the value itself.

    Without `initials`, the letters t, f, y and n are classes of their own, as among A to Z.
    `Classes` decides that from the labels, and also whether -1 is 0.

    >>> {class_key(one) for one in (1, 1.0, "1.0", True, "t", "Yes")}, class_key(" Big  Cat")
    ({1}, 'big cat')
    """
    if type(value) is int:
        return value
    if isinstance(value, str):
        key = _text_key(value)
        return _INITIALS.get(key, key) if initials and isinstance(key, str) else key
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, np.floating | Decimal):  # by its digits: float32's 0.1 is not float's
        return _text_key(str(value))
    if isinstance(value, bytes):
        return class_key(value.decode(errors="surrogateescape"), initials=initials)
    return value  # type: ignore[no-any-return]


@functools.lru_cache(2**14)
def _text_key(text: str) -> int | float | str:
    text = folded(text)
    numeral = text.replace("−", "-")
    if numeral.endswith("-"):  # as SAP and COBOL write a negative
        numeral = f"-{numeral[:-1]}"
    if not _NUMERAL.fullmatch(numeral):
        return TRUTHS.get(text, text)
    number = Decimal(numeral)  # a float would merge long ids
    return int(number) if number == int(number) else float(number)


@functools.lru_cache(2**14)
def class_number(key: Hashable) -> float:
    """A key as a float, for arrays: the class itself, or a large hash of its name."""
    if isinstance(key, int | float) and abs(key) < 2**53:
        return float(key)
    digest = hashlib.blake2b(ascii(key).encode(), digest_size=6).digest()
    return (int.from_bytes(digest) + 1) * 2.0**100


def _is_letter(key: object) -> bool:
    return isinstance(key, str) and len(key) == 1 and key.isalpha()


def _literal(value: Any) -> Any:
    """A class before anything that depends on the other classes is decided."""
    key = class_key(value, initials=False)
    return str(value.strip()) if _is_letter(key) and isinstance(value, str) else key


class Classes:
    """Gives one stream's labels and predictions keys, which are equal where the class is.

    Some spellings depend on their company. -1 is 0 unless the labels, or the model's predictions,
    hold both. T and Y are true unless the labels are letters. 0.9 is the probability of true unless
    the labels hold other numbers.
    """

    def __init__(self, warn: Callable[[str], None], *, careless: bool = False) -> None:
        """Only `careless` labels, as in a log, may spell one class as both "US" and "us"."""
        self._warn, self._careless = warn, careless
        self._variants: dict[str, None] = {}  # second spellings, that are classes of their own
        # For the labels and for each model: an example of each class, and each spelling's key.
        self._seen: dict[Hashable, dict[Any, Any]] = collections.defaultdict(dict)
        self._keys: dict[Hashable, dict[Any, Hashable]] = collections.defaultdict(dict)
        self._labels = self._seen[LABELS]
        self._spelt: dict[Any, str] = {}  # the first text among the labels for each class
        self._warned_of_spellings = False
        self._met: set[Hashable] = set()  # models that share a class with them, or were warned of
        self._has_numbers = self._has_letters = self._has_cases = self._joined_signs = False
        self._initials = True
        self.binary = False  # whether the labels are true and false, odd words aside

    def key(self, value: Any, model: Hashable = LABELS) -> Any:
        """The key of a label, or of the class that a model predicts."""
        if isinstance(value, float) and 0 < value < 1 and self.binary and model is not LABELS:
            return int(value > _EVEN)
        keys = self._keys[model]
        try:
            return keys[value]
        except KeyError:
            pass
        except TypeError:  # such as a set of tags, which is compared as it is
            return value
        literal = _literal(value)
        if isinstance(literal, float) and not math.isfinite(literal):
            return literal
        if model is LABELS and isinstance(value, str):
            self._compare_spelling(literal, str(value).strip())
        if self._variants and isinstance(value, str) and value.strip() in self._variants:
            return (value.strip(),)
        if isinstance(literal, float) and not isinstance(value, float):
            return self.key(literal, model)
        if literal not in self._seen[model]:
            self._learn(literal, value, model)
        key = self._resolved(literal, model)
        if len(keys) < _MOST_REMEMBERED:
            keys[value] = key
        return key

    def of_values(self, values: Iterable[Any], model: Hashable) -> Floats:
        """The `class_number` of each value, judged among all the others."""
        listed = list(values)
        different = [value for value in dict.fromkeys(listed) if not is_missing(value)]
        self.meet(different, model)
        numbers = {value: class_number(self.key(value, model)) for value in different}
        return np.fromiter(map(numbers.get, listed, itertools.repeat(math.nan)), np.float64)

    def of_numbers(self, values: Floats, model: Hashable) -> Floats:
        """Likewise, and faster, for floats."""
        found, rest = values.copy(), np.isfinite(values)
        if self.binary and model is not LABELS:
            shares = (values > 0) & (values < 1)
            found[shares], rest = values[shares] > _EVEN, rest & ~shares
        different = np.unique(values[rest])
        numbers = self.of_values(different.tolist(), model)
        if (numbers != different).any():
            found[rest] = numbers[np.searchsorted(different, values[rest])]
        return found

    def meet(self, values: Iterable[Any], model: Hashable = LABELS) -> None:
        for value in values:
            self.key(value, model)

    def shares(self, shares: Mapping[Any, float], y: Any, model: Hashable) -> Mapping[Any, float]:
        """Probabilities by key, for the label `y`. One class of two leaves the other the rest."""
        label = self.key(y)
        if len(shares) > 1 and not isinstance(y, set | list) and y in shares:
            self._met.add(model)
            if label == y:
                return shares
            return {label if name == y else (name,): p for name, p in shares.items()}
        return self.keyed(shares, label, model)

    def keyed(
        self,
        shares: Mapping[Any, float],
        label: Any,
        model: Hashable,
        coded: Callable[[Any], Any] = lambda key: key,
    ) -> dict[Any, float]:
        """Likewise, for a label whose key is `coded` already."""
        self.meet(shares, model)
        keyed: dict[Any, float] = {}
        for name, share in shares.items():
            key = coded(self.key(name, model))
            keyed[key] = keyed[key] + share if key in keyed else share
        if len(keyed) == 1 and len(self._labels) < _ENOUGH_TO_MEET:
            [(key, share)] = keyed.items()
            others = {coded(self._resolved(each, LABELS)) for each in self._labels} - {key}
            if len(others) < 2 and share is not None and 0 <= share <= 1:
                keyed[_THE_OTHER if key == label else label] = 1 - share
        return keyed

    def forget(self, label: Any) -> None:
        """Take back a label that was refused."""
        if isinstance(label, Hashable):
            self._labels.pop(_literal(label), None)
        self._has_numbers = self._has_letters = self._has_cases = self.binary = False
        self._initials = True
        self._keys.clear()
        for literal in self._labels:
            self._learn_label(literal)

    def _compare_spelling(self, literal: Any, text: str) -> None:
        """Labels such as 250.0 and 250.00 may be two codes, or one that was written carelessly."""
        if literal in self._spelt or len(self._spelt) < _MOST_REMEMBERED:
            first = self._spelt.setdefault(literal, text)
            if first == text or text in self._variants:
                return
            apart = not self._careless and literal not in (-1, 0, 1)
            if apart and len(self._variants) < _MOST_REMEMBERED:
                self._variants[text] = None
                self._keys.clear()
            if not self._warned_of_spellings:
                self._warned_of_spellings = True
                count = "two classes; if they are one" if apart else "one class; if they are two"
                advice = "spell them alike" if apart else "rename one"
                self._warn(f"the labels {first!r:.60} and {text!r:.60} count as {count}, {advice}")

    def _learn(self, literal: Any, value: Any, model: Hashable) -> None:
        seen = self._seen[model]
        if len(seen) < _MOST_REMEMBERED or literal in (-1, 0):
            seen[literal] = str(value) if isinstance(value, str) else literal
        if model is LABELS and not (self._has_numbers and type(literal) is float):
            self._learn_label(literal)
        if self._joined_signs and -1 in seen and 0 in seen and literal in (-1, 0):
            self._joined_signs = False
            self._warn("-1 and 0 turn out to be two classes, but were one in the first samples")
        if literal in (-1, 0) or (model is LABELS and literal in seen):
            for keys in self._keys.values():
                keys.clear()

    def _learn_label(self, literal: Any) -> None:
        labels = self._labels
        if _is_letter(literal) and literal.lower() not in _INITIALS:
            self._has_letters = True
            self._has_cases |= literal.swapcase() in labels
        self._has_numbers |= isinstance(literal, int | float) and literal not in (-1, 0, 1)
        initials = {letter for letter in _INITIALS if labels.keys() & {letter, letter.upper()}}
        numerals = labels.keys() & {-1, 0, 1}
        rivals = not numerals and (initials >= {"t", "y"} or initials >= {"f", "n"})
        self._initials = not (self._has_letters or self._has_numbers or rivals)
        truths = bool(numerals or (initials and self._initials))
        self.binary = truths and not self._has_numbers and not numerals >= {-1, 0}

    def _resolved(self, literal: Any, model: Hashable) -> Any:
        if _is_letter(literal):
            letter = literal if self._has_cases else literal.lower()
            return _INITIALS.get(letter, letter) if self._initials else letter
        labels, seen = self._labels, self._seen[model]
        if literal not in (-1, 0) or (-1 in labels and 0 in labels):
            return literal
        if literal == (0 if -1 in labels else -1):  # the spelling that the labels do not use
            if self._has_numbers or (-1 in seen and 0 in seen):
                return -1
            self._joined_signs |= -1 in labels or 0 in labels
        return 0

    def review(self, samples: float = math.inf) -> None:
        """Warn, once, of each model whose classes are none of the labels'."""
        labels = {self._resolved(literal, LABELS) for literal in self._labels}
        for model, seen in self._seen.items():
            if model is LABELS or model in self._met or not (seen and labels):
                continue
            keys = {self._resolved(literal, model) for literal in seen}
            texts = [{isinstance(key, str) for key in side} for side in (keys, labels)]
            if keys & labels or keys | labels == {0, 1}:  # the second is wrong, not misspelt
                self._met.add(model)
            elif samples >= _ENOUGH_TO_MEET or texts[0].isdisjoint(texts[1]):
                self._met.add(model)
                theirs, ours = next(iter(seen.values())), next(iter(self._labels.values()))
                self._warn(
                    f"the labels, such as {ours!r:.60}, share no class with the predictions of "
                    f"{repr(model) if isinstance(model, str) else 'a model'}, such as "
                    f"{theirs!r:.60}; if they name the same classes, spell them alike"
                )

    def learnt(self) -> list[list[Any]]:
        """As JSON, what keys depend on: the labels, then each model's use of -1 and 0."""
        known = [each for each in self._labels if type(each) in (int, float, str)]
        labels = [*(self._spelt.get(each, each) for each in known), *self._variants]
        signs = [
            [model, sign]
            for model, seen in self._seen.items()
            for sign in (-1, 0)
            if sign in seen and model is not LABELS
        ]
        return [labels, *signs]

    def recall(self, learnt: Sequence[Sequence[Any]]) -> None:
        self.meet(learnt[0])
        for model, sign in learnt[1:]:
            self.key(sign, model)
