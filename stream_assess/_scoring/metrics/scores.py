"""Whether scores are being misread: on another scale, or as those of the other class."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..._engine.cautions import Caution
from ..._kernels.layout import Floats
from ..._values.names import Name, printable
from ..._values.verdict import some

_FADE = 1 - 1 / 2000  # for each sample, so that a warning ends once its cause has
_MOST_WAITING = 1024  # samples, which are quicker to sum together
_STRAYS = 0.01  # the share of scores that may lie outside 0 to 1
_AGAINST, _FEWEST = -4.0, 8  # the t statistic of the scores' correlation with the class; samples
_SUMS = 7


class ScoreCheck:
    """Fading sums of each model's scores and labels. They can only lead to a warning."""

    def __init__(self, sums: Mapping[str, Sequence[float]]) -> None:
        self._sums = {name: list(each) for name, each in sums.items()}
        self._names: Sequence[Name] = ()
        self._waiting: list[Floats] = []
        self._samples = 0

    def see(self, names: Sequence[Name], staged: Floats, labels: Floats) -> None:
        """`staged` holds scores and then weights, as models by samples."""
        scores, weights = staged
        if names != self._names or self._samples > _MOST_WAITING:
            self.sums()
        self._names, self._samples = names, self._samples + len(labels)
        self._waiting.append(np.vstack([np.where(weights > 0, scores, np.nan), labels]))

    def sums(self) -> dict[str, list[float]]:
        if self._waiting:
            table, self._waiting, self._samples = np.hstack(self._waiting), [], 0
            scored, y = np.isfinite(table[:-1]), table[-1]
            s = np.where(scored, table[:-1], 0).clip(-1e6, 1e6)
            graded = (s != s.round()) | (abs(s) > 1)  # and so no predicted class
            outside = (s > 1.001) | ((s < -0.001) & (s != s.round()))
            terms = np.array([scored, scored * y, s, s * s, s * y, graded, outside])
            names = list(map(str, self._names))
            before = np.array([self._sums.get(name, [0] * _SUMS) for name in names])
            added = (terms @ _FADE ** np.arange(len(y))[::-1]).T
            self._sums = dict(zip(names, (before * _FADE ** len(y) + added).tolist(), strict=True))
        return self._sums

    def cautions(self, models: Sequence[Name], as_chances: Collection[Name]) -> list[Caution]:
        """`as_chances` are the models that are flagged as if they gave probabilities."""
        sums, against, outside, found = self.sums(), [], [], []
        for model in models:
            n, y, s, squares, products, graded, odd = sums.get(str(model), [0] * _SUMS)
            if model in as_chances and odd > _STRAYS * n:
                outside.append(model)
            covariance, variances = n * products - s * y, (n * squares - s * s) * y * (n - y)
            is_clear = covariance**2 * (n - 2) > _AGAINST**2 * (variances - covariance**2)
            varies = min(y, n - y) > 1 and n * squares > (1 + 1e-9) * s * s
            if n >= _FEWEST and graded > n / 2 and varies and covariance < 0 and is_clear:
                against.append(model)
        if outside:
            which = "to " if len(outside) == len(models) else f"{printable(outside[0])}="
            said = f"The scores of {some(outside)} lie outside 0 to 1, yet are flagged from 0.5"
            advice = f"for logits, set the threshold {which}0 (or 50, for percentages)"
            found.append(Caution("scale", f"{said}; {advice}."))
        if against:
            said = f"The scores of {some(against)} run against the positive class"
            advice = "if they are the other class's, name that one as positive, or reverse them"
            found.append(Caution("reversed", f"{said}; {advice}."))
        return found
