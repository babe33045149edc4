"""Which labels and predictions are the same class.

A sample is read from its own values and from what was said beforehand, never from the samples
before it. `Audit` does remember them, but can only warn or refuse.
"""

import collections
import contextlib
import functools
import hashlib
import logging
import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._kernels.layout import Floats
from .._values.checks import Message
from .._values.names import folded
from .predictions import is_missing

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}
_WORDS = "false", "true"  # the keys of whatever can only be one of two classes
_NUMERAL = re.compile(r"[-+]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})(e[-+]?\d\d?)?", re.ASCII)
_THE_OTHER = "the  other class"  # no folded text has two spaces
_MOST_REMEMBERED = 1024  # classes, of the labels and of each model
_ENOUGH_TO_WARN, ENOUGH_TO_REFUSE = 16, 32  # samples

# The keys that may stand for false and true, with their style. Within a style they are classes of
# their own, as in -1, 0 and 1 or in A to Z. Across styles they can only be meant as truths.
_STYLE: dict[Any, int] = {-1: 1, 0: 1, 1: 1, "f": 2, "t": 2, "n": 2, "y": 2, "false": 3, "true": 3}
TRUTH: dict[Any, int] = {key: int(key in (1, "t", "y", "true")) for key in _STYLE}


class AmbiguousClassesError(ValueError):
    """The samples could be read in two ways, and `classes=` would say which."""

    def __init__(self, template: str, *values: object) -> None:
        super().__init__(Message(template, *values))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ("{}", str(self))


def class_key(value: Any) -> Any:
    """What is equal for the spellings of one class: a number, folded text, or the value itself.

    >>> [class_key(one) for one in (1.0, "1", True, "Yes", " Big  Cat")]
    [1, 1, 'true', 'true', 'big cat']
    """
    if type(value) is int:
        return value
    if isinstance(value, str):
        return _text_key(value)
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    if isinstance(value, bool | np.bool_):
        return _WORDS[int(value)]
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, np.floating | Decimal):  # by its digits: float32's 0.1 is not float's
        return _text_key(str(value)) if math.isfinite(value) else float(value)
    if isinstance(value, bytes):
        return _text_key(value.decode(errors="surrogateescape"))
    if isinstance(value, set):
        return frozenset(value)
    return value if isinstance(value, Hashable) else repr(value)


@functools.lru_cache(2**14)
def _text_key(text: str) -> int | float | str:
    text = folded(text)
    numeral = text.replace("−", "-")
    if numeral.endswith("-"):  # as SAP and COBOL write a negative
        numeral = f"-{numeral[:-1]}"
    if not _NUMERAL.fullmatch(numeral):
        return _WORDS[TRUTHS[text]] if text in TRUTHS else text
    number = Decimal(numeral)  # a float would merge long ids
    return int(number) if number == int(number) else float(number)


@functools.lru_cache(2**14)
def class_code(key: Hashable) -> float:
    """A key as a float, for arrays: the class itself, or a large hash of its name."""
    if isinstance(key, float) or (isinstance(key, int) and abs(key) < 2**53):
        return float(key)
    digest = hashlib.blake2b(ascii(key).encode(), digest_size=6).digest()
    return (int.from_bytes(digest) + 1) * 2.0**100


def paired(label: Any, guess: Any) -> tuple[Any, Any]:
    """The keys of a label and of a predicted class, made equal if they are the same class.

    >>> paired(-1, 0), paired(-1, "false"), paired("t", 1), paired("t", "y")
    ((-1, 0), (0, 0), (1, 1), ('t', 'y'))
    """
    if label in _STYLE and guess in _STYLE and _STYLE[label] != _STYLE[guess]:
        return TRUTH[label], TRUTH[guess]
    return plain_key(label), plain_key(guess)


def same_class(label: Any, guess: Any) -> bool:
    label, guess = paired(label, guess)
    return bool(label == guess)


def plain_key(key: Any) -> Any:
    """With false and true as 0 and 1."""
    return TRUTH[key] if key in _WORDS else key


# `paired` as a table, whose last row and column stand for every other class.
_STYLED = sorted(_STYLE, key=class_code)
_STYLED_CODES = np.array([*map(class_code, _STYLED), math.nan])
_PAIRS = np.array(
    [
        [list(map(class_code, paired(label, guess))) for guess in (*_STYLED, math.nan)]
        for label in (*_STYLED, math.nan)
    ]
)


def paired_codes(labels: Floats, guesses: Floats) -> tuple[Floats, Floats]:
    """Likewise for arrays of codes."""
    if not ((labels > 2**53).any() or (guesses > 2**53).any()):  # numbers have one style
        return labels, guesses
    places = []
    for codes in labels, guesses:
        place = _STYLED_CODES.searchsorted(codes)
        places.append(np.where(_STYLED_CODES[place] == codes, place, -1))
    label, guess = np.moveaxis(_PAIRS[tuple(places)], -1, 0)
    return np.where(np.isnan(label), labels, label), np.where(np.isnan(guess), guesses, guess)


def each_distinct(convert: Callable[[Any], float], values: Any) -> Floats:
    """An array's values converted, with one call for each that differs. The missing give NaN."""
    if values.dtype.kind in "fiub":
        distinct, places = np.unique(values, return_inverse=True)
        cells = list(distinct) if values.dtype == np.float32 else distinct.tolist()
        return np.array([convert(c) if c == c else math.nan for c in cells], float)[places]
    cached = functools.lru_cache(None, typed=True)(  # typed, since False == 0
        lambda cell: math.nan if is_missing(cell) else convert(cell)
    )
    return np.fromiter(map(cached, values.tolist()), float, len(values))


def _are_truths(keys: Iterable[Any]) -> bool:
    """Whether these are false and true, or one of them, with one spelling of each."""
    plain = set(map(plain_key, keys))
    return plain <= TRUTH.keys() and len(set(map(TRUTH.get, plain))) == len(plain)


class Encoder:
    """Gives labels and predictions their keys.

    Args:
        classes: The user's: every class, in the order of lists of probabilities.
        known: Labels that were found beforehand, as by reading a whole log. Others may come.
        warn: Takes each warning; by default the package's logger.
    """

    def __init__(
        self,
        classes: Iterable[Any] | None = None,
        known: Sequence[Any] = (),
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.classes = _as_classes(classes)
        self.audit = Audit(warn, settled=bool(self.classes))
        self.know(known)

    def know(self, known: Sequence[Any]) -> None:
        self.known = list(known)
        listed = self.classes or self.known
        keys = list(map(class_key, listed))
        self._renamed: dict[Any, Any] = dict(TRUTH) if keys and _are_truths(keys) else {}
        if keys and not self._renamed and {-1, 0, 1} & set(keys):  # so T is a letter beside 1
            self._renamed = {key: (key,) if key in keys else key for key in "ftny"}
            self._renamed |= {word: TRUTH[word] for word in _WORDS}
        # A second spelling that is listed, as "us" after "US", is a class of its own.
        first = dict(zip(reversed(keys), reversed(listed), strict=True))
        self._apart = {
            name.strip()
            for name, key in zip(listed, keys, strict=True)
            if isinstance(name, str) and name != first[key] and not _are_truths(keys)
        }
        self.listed = set(map(self.key, listed))
        if self.classes and len(self.listed) < len(self.classes):
            raise ValueError(f"classes must all be different, not {list(self.classes)!r:.200}")

    def key(self, value: Any) -> Any:
        if self._apart and isinstance(value, str) and value.strip() in self._apart:
            return (value.strip(),)
        key = class_key(value)
        return self._renamed.get(key, key)

    def label(self, y: Any, *, may_be_share: bool = False) -> Any:
        """The key of a label."""
        key = self.key(y)
        if type(key) is float and 0 < key < 1 and key not in self.listed:
            if may_be_share:
                return key
            raise AmbiguousClassesError(
                "the label {!r} could not be told from a probability; if it is a class, list "
                "them all with {classes=}",
                key,
            )
        if self.classes and key not in self.listed and plain_key(key) not in self.listed:
            problem = "the label {!r:.60} is not among {classes=}, which are {!r:.200}"
            raise ValueError(Message(problem, y, list(self.classes)))
        self.audit.see_label(key, y)
        return key

    def labels(self, y: Any) -> Floats:
        """The codes of an array of them."""
        return each_distinct(lambda label: class_code(self.label(label)), y)

    def guess(self, prediction: Any, model: Hashable, *, even_is_true: bool = False) -> Any:
        """The key of a predicted class. A number between 0 and 1 is the probability of true."""
        key = self.key(prediction)
        if type(key) is float and 0 < key < 1 and key not in self.listed:
            key = _WORDS[key > 0.5 or (even_is_true and key == 0.5)]
        self.audit.see(model, key)
        return key

    def guesses(self, predictions: Any, model: Hashable, *, even_is_true: bool = False) -> Floats:
        """The codes of an array of them."""
        if predictions.dtype.kind == "f" and not any(type(key) is float for key in self.listed):
            # Only a probability's side of one half counts, and three values are quick to code.
            sides = 0.5 + np.sign(predictions - 0.5) / 4
            predictions = np.where((predictions > 0) & (predictions < 1), sides, predictions)
        guess = functools.partial(self.guess, model=model, even_is_true=even_is_true)
        return each_distinct(lambda each: class_code(guess(each)), predictions)

    def shares(self, given: Mapping[Any, float], label: Any, model: Hashable) -> dict[Any, float]:
        """Probabilities by key. `label` is the sample's, as a key."""
        shares: dict[Any, float] = {}
        for name, share in given.items():
            key = self.key(name)
            shares[key] = shares[key] + share if key in shares else share
        if shares.keys() == {0, 1} and label in TRUTH and not self.listed:  # a model of two classes
            shares = {_WORDS[key]: share for key, share in shares.items()}
        if label not in shares and len(given) > 1:
            placed = type(label) is int and label >= 0
            if not placed and not (label in TRUTH and len(given) == 2) and _is_list(given):
                raise self.audit.unplaced(label, len(given))
        for key in shares:
            self.audit.see(model, key)
        return shares

    def paired_shares(self, given: Mapping[Any, float], label: Any, model: Hashable) -> Any:
        """Likewise, with the label's class under its key. A lone class leaves another the rest."""
        if len(given) > 1 and label in given and not self._apart:  # as is usual
            self.audit.see(model, label)
            return given
        shares = self.shares(given, label, model)
        if label not in shares:
            match = next((key for key in shares if same_class(label, key)), _THE_OTHER)
            shares = {label if key == match else key: share for key, share in shares.items()}
        if len(shares) == 1 and len(self.listed) <= 2:
            [(key, share)] = shares.items()
            if 0 <= share < 1:
                self.audit.check_lone_class(given, model, listed=bool(self.listed))
                shares[_THE_OTHER if key == label else label] = 1 - share
        return shares


def _is_letter(key: Any) -> bool:
    return isinstance(key, str) and len(key) == 1 and key.isalpha()


def _is_list(shares: Mapping[Any, float]) -> bool:
    return all(type(name) is int and name == place for place, name in enumerate(shares))


def _as_classes(classes: Any) -> tuple[Any, ...] | None:
    if classes is None:
        return None
    if isinstance(classes, str | bytes | set | frozenset) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list, in a fixed order, not {classes!r:.200}")
    names = tuple(each.item() if isinstance(each, np.generic) else each for each in classes)
    for name in names:
        if not (isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name))):
            raise TypeError(f"a class must be text, a number, true or false, not {name!r:.60}")
    if len(names) < 2:
        raise ValueError(f"classes must list two or more, not {list(names)!r:.200}")
    return names


def known_from(saved: Mapping[str, Any], *, coded: bool = False) -> list[Any]:
    """`Encoder.known` from a saved state, which is `coded` if it holds the codes of classes.

    Up to format 5 a state held the labels so far, and then each model's use of -1 and 0. Those
    labels become known only where they changed how a sample was read.
    """
    if "known" in saved:
        return list(saved["known"])
    labels, *signs = saved.get("classes", [[]])
    keys = [plain_key(class_key(label)) for label in labels]
    minus, zero = ({model for model, sign in signs if sign == each} for each in (-1, 0))
    if minus & zero:
        return [*labels, -1, 0]
    spelt_apart = len(set(keys)) < len(keys) or any(type(key) is float for key in keys)
    joined = (zero or coded) if -1 in keys else minus
    return list(labels) if spelt_apart or joined or set("ftny") & set(keys) else []


class Audit:
    """Remembers the classes that have come, to tell when they are probably being misread."""

    def __init__(self, warn: Callable[[str], None] | None, *, settled: bool) -> None:
        self._warn = warn or functools.partial(logging.getLogger("stream_assess").warning, "%s")
        self._settled = settled  # by the user's `classes`
        self.labels: dict[Any, Any] = {}  # the first spelling of each
        self._models: dict[Hashable, set[Any]] = collections.defaultdict(set)
        self._cased: set[str] = set()  # letters among them that came in the other case as well
        self._warned: set[Hashable] = set()
        self._samples, self._has_news = 0, False
        self.negative: Any = None  # the first label that was not positive, where there must be two

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Forget the labels of a batch that is refused."""
        before = dict(self.labels), self.negative
        try:
            yield
        except BaseException:
            self.labels, self.negative = before
            raise

    def see_label(self, key: Any, y: Any) -> None:
        if key not in self.labels:
            if len(self.labels) < _MOST_REMEMBERED:
                self.labels[key], self._has_news = y, True
        elif key == 0 and y != self.labels[key] and not self._settled:
            if {class_key(y), class_key(self.labels[key])} == {-1, 0}:
                self.warn_of_merging(-1, 0)
        elif isinstance(y, str) and isinstance(first := self.labels[key], str) and y != first:
            if _is_letter(key):
                self._cased.add(y.strip())
            if key not in TRUTH and y.strip() != first.strip() and not self._settled:
                self.warn_of_merging(str(first), str(y))

    def warn_of_merging(self, first: Any, second: Any) -> None:
        problem = "the labels {!r:.60} and {!r:.60} count as one class"
        advice = "; if they are two, list both in {classes=}"
        self.warn_once("spelling", Message(problem + advice, first, second))

    def see(self, model: Hashable, key: Any) -> None:
        keys = self._models[model]
        if key not in keys and len(keys) < _MOST_REMEMBERED:
            keys.add(key)
            self._has_news = True

    def unplaced(self, label: Any, places: int) -> AmbiguousClassesError:
        """For a list of probabilities. Libraries sort their classes, so that order is suggested."""
        problem = "a list of {} probabilities, counted from 0, has no place for the label {!r:.60}"
        keys = sorted(
            self.labels, key=lambda k: (k, "") if type(k) is int else (0, str(self.labels[k]))
        )
        order = ",".join(map(str, keys)) if len(keys) == places else ""
        advice = "; give their order with {classes=:{}}" + ", if it is that" * bool(order)
        return AmbiguousClassesError(problem + advice, places, label, order)

    def check_lone_class(
        self, shares: Mapping[Any, float], model: Hashable, *, listed: bool
    ) -> None:
        """For the probability of one class, which leaves the rest to the other."""
        if len(self.labels) > 2 and not _are_truths(map(class_key, shares)):
            raise AmbiguousClassesError(
                "{!r:.60} leaves the rest to the other class, but the labels have more than two; "
                "if the rest is no one class's, list them all with {classes=}",
                shares,
            )
        if listed or len(keys := self._models[model]) != 2:
            return
        if len(self.labels) == 2 and keys.isdisjoint(self.labels) and not _are_truths(keys):
            problem = "{!r:.60} is of neither of the labels' classes, {!r:.60}; spell them alike"
            raise AmbiguousClassesError(problem, shares, list(self.labels))
        # A model that names now one class and now the other names the likelier.
        if sum(shares.values()) < 0.5:
            raise AmbiguousClassesError(
                "{!r:.60} gives the predicted class less than half, so the score may be the "
                "positive class's; if so, give it alone (in a log, name its key, as in "
                "old.score), and if not, list all classes with {classes=}",
                shares,
            )

    def implied(self) -> list[Any]:
        """The labels, if the samples would have been read better had those been `known`."""
        if any(map(self._respells, self._models.values())):
            return list(self.labels)
        alphabet = any(_is_letter(key) and key not in TRUTH for key in self.labels)
        if alphabet and (self._cased or self.labels.keys() & {-1, 0, 1}):
            return [*self.labels.values(), *self._cased]
        return []

    def _respells(self, keys: set[Any]) -> bool:
        """Whether a model gives 0 for the label -1, or Y for T, and neither side has both."""
        keys = keys.difference(_WORDS)
        if not (_are_truths(self.labels) and _are_truths(keys)):
            return False
        return any(TRUTH[y] == TRUTH[k] and not same_class(y, k) for y in self.labels for k in keys)

    def review(self, samples: int = 1) -> None:
        """Warn or refuse, before this many more samples are scored."""
        before, total = self._samples, self._samples + samples
        if (
            self._has_news
            or before < _ENOUGH_TO_WARN <= total
            or before < ENOUGH_TO_REFUSE <= total
        ):
            for model, keys in list(self._models.items()):
                if keys and self.labels:
                    self._review(model, keys, total)
        self._samples, self._has_news = total, False

    def _review(self, model: Hashable, keys: set[Any], samples: int) -> None:
        labels = set(self.labels)
        ours, theirs = (sorted(set(map(plain_key, side)), key=str) for side in (labels, keys))
        whose = f"the predictions of {repr(model) if isinstance(model, str) else 'a model'}"
        if self._respells(keys) and len(ours) > 1:
            doubt = (
                "the labels are {} and {} are {}; if those are the same two classes, list the "
                "labels' in {classes=}, and if not, list them all"
            )
            if samples >= ENOUGH_TO_REFUSE:
                raise AmbiguousClassesError(doubt, ours, whose, theirs)
            if len(theirs) > 1:
                self.warn_once("respelt", Message(doubt, ours, whose, theirs))
        styled = labels & TRUTH.keys()
        joined = any(y != k and same_class(y, k) for y in styled for k in keys & TRUTH.keys())
        if joined and not _are_truths(styled):
            doubt = (
                "{} were read as true or false, but the labels hold {!r:.60}; if those are not "
                "two classes, list them all with {classes=}"
            )
            self.warn_once("joined", Message(doubt, whose, ours))
        strays = [key for key in theirs if type(key) is float and _are_truths(labels)]
        kinds = [{isinstance(key, str) for key in side} for side in (ours, theirs)]
        evident = samples >= _ENOUGH_TO_WARN or kinds[0].isdisjoint(kinds[1])
        if not evident or _are_truths(labels | keys):  # the second is wrong, but not misspelt
            return
        if strays or not (joined or labels & keys):
            self.warn_once(
                ("apart", model),
                f"the labels, such as {ours[-1]!r:.60}, share no class with {whose}, such as "
                f"{(strays or theirs)[0]!r:.60}; if they name the same classes, spell them alike",
            )
        elif set(theirs) == set(range(len(ours))) and set(ours) == {k + 1 for k in theirs}:
            doubt = (
                "the labels count from 1, but {} from 0, as lists of probabilities do unless "
                "their order is given with {classes=}"
            )
            self.warn_once("shifted", Message(doubt, whose))

    def warn_once(self, kind: Hashable, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            self._warn(message)
