"""What monitors, blends and quantiles share: a core, whose periods close and which is saved."""

import os
from typing import Any, ClassVar, Self

from .._engine.core import Core
from .._values.names import Name, as_name, as_names
from .saving import storage
from .saving.migrations import Contents, pickled, unpickled


class Holder:
    _core: Core
    _saved_as: ClassVar[str]

    def _contents(self) -> Contents:
        """A copy of the whole state."""
        raise NotImplementedError

    def _restore(self, contents: Contents) -> None:
        raise NotImplementedError

    def close_period(self) -> None:
        """Close the open period now, and show any late samples. With neither, nothing happens."""
        self._core.transact(self._core.close_period)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole state, replacing an earlier save atomically.

        A file that this release cannot load is left alone, unless `overwrite` is true.
        """
        storage.write(path, self._saved_as, self._contents, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, memory_budget: int | None = None) -> Self:
        """Go on from a saved state. `memory_budget` is needed for files over 1 GiB."""
        loaded = cls.__new__(cls)
        with storage.opened(path, cls._saved_as, memory_budget) as contents:
            cls._restore(loaded, contents)
        return loaded

    def __getstate__(self) -> tuple[Any, ...]:
        return pickled(self._contents())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._restore(unpickled(state))


class ModelHolder(Holder):
    @property
    def models(self) -> tuple[Name, ...]:
        """The models' names, in the order that rows follow."""
        with self._core.lock:
            return self._core.engine.names

    def add(self, model: Name) -> None:
        """Take in another model from now on. It goes last in a row."""
        self._core.transact(lambda: self._core.set_models(as_names([*self.models, model])))

    def remove(self, model: Name) -> None:
        """Forget a model. If it was a monitor's champion, the best of the others replaces it."""

        def change() -> None:
            self._core.position(model)
            if len(self.models) == 1:
                raise ValueError(f"{model!r} is the only model; add another before removing it")
            self._core.set_models([name for name in self.models if name != as_name(model)])

        self._core.transact(change)


def core_of_holder(holder: Holder) -> Core:
    """The way in for the rest of the package."""
    return holder._core  # noqa: SLF001  (it is private only to users)
