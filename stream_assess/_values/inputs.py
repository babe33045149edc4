"""What users pass, from whatever holds it, as arrays. Among losses NaN means unscored.

Data frames go through narwhals, which lists and arrays never load.
"""

import datetime as dt
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.layout import LARGEST_WEIGHT, Floats, Integers
from .names import Name, SegmentName, as_names, as_segment, position_of

_PLAIN = (list, tuple, dict, range, int, float, np.ndarray, np.generic)
_MOST_PARTS = 8  # of a tuple that is taken for a name, though it has one for each sample


def library_of(value: Any) -> Any:
    """The module pandas or polars, if this is one of their frames or series; else None."""
    if isinstance(value, _PLAIN):
        return None
    import narwhals.stable.v2 as nw

    known = nw.dependencies
    if nw.to_native(value, pass_through=True) is not value:  # one of narwhals' own
        return None
    if known.is_pandas_like_series(value) or known.is_pandas_like_dataframe(value):
        return known.get_pandas()
    is_polars = known.is_polars_dataframe(value) or known.is_polars_series(value)
    return known.get_polars() if is_polars else None


def is_pandas(value: object) -> bool:
    library = library_of(value)
    return library is not None and library.__name__ == "pandas"


def columns_of(table: Any) -> list[tuple[Any, Any]] | None:
    """The name and the cells of each column, if this is a frame."""
    if isinstance(table, _PLAIN):
        return None
    if is_pandas(table):  # narwhals refuses duplicate names, and takes three times as long
        return list(table.items()) if table.ndim == 2 else None
    import narwhals.stable.v2 as nw

    frame = _wrapped(table)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not isinstance(frame, nw.DataFrame):  # a look-alike's columns are matched by name too
        names = getattr(table, "column_names", getattr(table, "columns", None))
        return None if names is None else [(name, table[name]) for name in names]
    return [(name, frame.get_column(name).to_native()) for name in frame.columns]


def index_times(table: Any) -> Any:
    """The times that index a pandas frame, a series or a dict of series; None if it has none."""
    if isinstance(table, dict):
        found = [times for times in map(index_times, table.values()) if times is not None]
        if not all(times.equals(found[0]) for times in found):
            raise ValueError("the columns are indexed by different times; join them in a frame")
        return found[0] if found else None
    if not is_pandas(table):
        return None
    levels = map(table.index.get_level_values, range(table.index.nlevels))
    timed = [level for level in levels if holds_times(level)]
    if len(timed) > 1:
        names = " and ".join(repr(level.name) for level in timed)
        raise ValueError(f"the index holds more than one time, {names}; pass one of them as t=")
    return timed[0] if timed else None


def holds_times(index: Any) -> bool:
    return bool(index.dtype.kind == "M" or index.inferred_type in ("period", "date", "datetime"))


def row_time(row: Any) -> Any:
    """The time of a row that was taken from such a frame, which pandas keeps as its name."""
    if isinstance(row, _PLAIN) or not is_pandas(row):
        return None
    name = getattr(row, "name", None)
    labels = name if isinstance(name, tuple) else (name,)
    times = [each for each in labels if isinstance(each, dt.date) or hasattr(each, "start_time")]
    if len(times) > 1:
        raise ValueError(f"the row is labelled with more than one time, {name}; pass one as t=")
    return times[0] if times else None


def zoned_column_in_utc(times: Any) -> Any:
    """numpy's times in UTC, if this is a column that has a zone; else None."""
    if isinstance(times, _PLAIN):
        return None
    if getattr(getattr(times, "dtype", None), "tz", None):
        # pandas' own times: narwhals takes neither an index nor a zone from dateutil.
        return np.asarray(times, times.dtype.base)
    import narwhals.stable.v2 as nw

    column = _wrapped(times)
    if isinstance(column, nw.Series) and getattr(column.dtype, "time_zone", None):
        return np.asarray(column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_native())
    return None


def _wrapped(value: Any) -> Any:
    """narwhals' view of a frame or a column, which it takes from Arrow only in chunks."""
    import narwhals.stable.v2 as nw

    arrow = nw.dependencies.get_pyarrow()
    if arrow and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    native = nw.to_native(value, pass_through=True)
    return nw.from_native(native, pass_through=True, allow_series=True)


def constant(value: float, length: int) -> Any:
    """A column of one value that takes no memory."""
    return np.ndarray(length, type(value), np.array([value]), strides=(0,))


def as_loss(value: Any, owner: str) -> float:
    """One loss; `owner` says whose, should it be no number."""
    if isinstance(value, float):
        return value
    if value is None or type(value).__name__ in ("MaskedConstant", "NAType"):
        return math.nan
    if not isinstance(value, str | bytes | complex | np.complexfloating | np.timedelta64):
        try:
            return float(value)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError):
            pass
    raise TypeError(f"{owner} must be a number, not {value!r}")


def as_row(losses: Any, positions: Mapping[Name, int]) -> list[float]:
    """One sample's losses in the models' order."""
    losses = by_fields(losses, positions)
    if isinstance(losses, Mapping) or is_labelled_row(losses, positions):
        row = [math.nan] * len(positions)
        for name, loss in losses.items():
            position = positions[name] if name in positions else position_of(name, positions)
            row[position] = _loss_of(name, loss)
        return row
    if isinstance(losses, str | bytes | set | frozenset):
        raise TypeError(f"losses must be numbers in the models' order, not {losses!r}")
    if hasattr(losses, "tolist"):
        losses = losses.tolist()
    try:
        values = list(losses)
    except TypeError:
        values = [losses]
    if len(values) != len(positions):
        raise ValueError(f"expected {len(positions)} losses, one for each model, not {len(values)}")
    return list(map(_loss_of, positions, values))


def _loss_of(name: Name, loss: Any) -> float:
    return loss if isinstance(loss, float) else as_loss(loss, f"the loss of {name!r}")


def by_fields(row: Any, names: Iterable[Name]) -> Any:
    """A named tuple whose fields are the models' names as a mapping; anything else as it is."""
    named = isinstance(row, tuple) and set(getattr(row, "_fields", ())) == set(names)
    return row._asdict() if named else row


def is_labelled_row(losses: Any, positions: Mapping[Name, int]) -> bool:
    """Whether this is a pandas row whose labels are meant as names, not as mere numbering."""
    if not hasattr(losses, "iloc"):  # narwhals has no rows
        return False
    return any(isinstance(label, str) or label in positions for label in losses.keys())  # noqa: SIM118


def as_floats(values: Any, owner: str) -> Floats:
    """Any array-like of numbers, without a copy where it already holds float64."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(values.data, owner))
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(_describe_ragged(values, owner)) from None
    if array.dtype == np.float64 and array.flags.aligned:
        return array
    if array.dtype.kind in "fiub":
        with np.errstate(over="ignore"):
            return array.astype(np.float64)
    if array.dtype.kind in "mM":
        raise TypeError(f"{owner} must be numbers, not {array.dtype}")
    cells = np.asarray(values, dtype=object)  # or numbers beside text would turn into text
    floats = np.empty(cells.shape)
    for index, cell in np.ndenumerate(cells):
        floats[index] = as_loss(cell, f"{owner}, in row {index[0]}," if index else owner)
    return floats


def _describe_ragged(rows: Any, owner: str) -> str:
    lengths = [np.size(np.asarray(row, dtype=object)) for row in rows]
    odd = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
    if odd is None:
        return f"{owner} must be a table of numbers"
    return f"row {odd} of {owner} has {lengths[odd]} values, but row 0 has {lengths[0]}"


def _as_table(losses: Any) -> tuple[tuple[Name, ...] | None, Floats]:
    """The columns' names, if they have any, and samples by columns, or one dimension as given."""
    if isinstance(losses, Iterator):
        losses = list(losses)
    columns = _named_columns(losses)
    if columns is None:
        values = as_floats(losses, "losses")
        if values.ndim not in (1, 2):
            raise ValueError(f"losses must be samples by models, not of shape {values.shape}")
        return None, values
    names = as_names(_names_of(columns))
    floats = [as_floats(column, f"the losses of {name!r}") for name, column in columns]
    for name, column in zip(names, floats, strict=True):
        if column.ndim != 1:
            raise ValueError(
                f"the losses of {name!r} must be a column, not of shape {column.shape}"
            )
        if len(column) != len(floats[0]):
            raise ValueError(
                f"{name!r} has {len(column)} losses, but {names[0]!r} has {len(floats[0])}"
            )
    return names, np.array(floats).T


def _named_columns(losses: Any) -> list[tuple[Any, Any]] | None:
    """Of a record array, a mapping of columns, a list of mappings or a frame."""
    if isinstance(losses, np.ndarray | np.void):  # only a record array has names
        return [(name, losses[name]) for name in losses.dtype.names or ()] or None
    if isinstance(losses, Mapping):
        return list(losses.items())
    is_list = isinstance(losses, Sequence) and losses and isinstance(losses[0], Mapping)
    if is_list and all(issubclass(kind, Mapping) for kind in set(map(type, losses))):
        names = dict.fromkeys(itertools.chain.from_iterable(losses))
        return [(name, [row.get(name) for row in losses]) for name in names]
    return columns_of(losses)


def _names_of(columns: list[tuple[Any, Any]]) -> list[Any]:
    return [name if isinstance(name, int | np.integer) else str(name) for name, _ in columns]


def rows_of_cells(table: Any) -> list[Any]:
    """The rows of such a table, whatever its cells hold. Named columns give mappings."""
    columns = _named_columns(table)
    if columns is None:
        return list(table)
    names = _names_of(columns)
    cells = (part.to_pylist() if hasattr(part, "to_pylist") else part for _, part in columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def cells_of(column: Any, owner: str) -> list[Any]:
    """A column as plain values. Several columns, or rows that are lists, make tuples."""
    unordered = isinstance(column, Mapping | set | frozenset | str | bytes)
    if unordered or not (isinstance(column, Iterable) or hasattr(column, "columns")):
        raise TypeError(f"{owner} must be a column, not a {type(column).__name__}")
    if (columns := columns_of(column)) is None:
        cells = _listed(column)
    else:
        parts = [_listed(part) for _, part in columns]
        cells = parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))
    if list not in map(type, cells):
        return cells
    return [c if type(c) is not list else c[0] if len(c) == 1 else tuple(c) for c in cells]


def _listed(column: Any) -> list[Any]:
    methods = (getattr(column, name, None) for name in ("to_pylist", "to_list", "tolist"))
    return list(next(filter(None, methods), lambda: column)())


def named_rows(losses: Any) -> tuple[tuple[Name, ...], Floats]:
    """Samples by models, and the models' names: those of the columns, or else their numbers."""
    names, values = _as_table(losses)
    rows = values[:, None] if values.ndim == 1 else values
    return names or tuple(range(rows.shape[1])) or as_names(()), rows


def aligned_rows(losses: Any, positions: Mapping[Name, int]) -> Floats:
    """Samples by models, in the order of known models."""
    if isinstance(losses, Iterator):
        losses = list(losses)
    if isinstance(losses, list | tuple) and losses and hasattr(losses[0], "_fields"):
        losses = [by_fields(row, positions) for row in losses]
    names, values = _as_table(losses)
    models = len(positions)
    # A frame made from an array has columns 0, 1, ..., which name nothing.
    numbered = names == tuple(range(models)) and not any(isinstance(n, int) for n in positions)
    if names is not None and names != tuple(positions) and not numbered:
        rows = np.full((len(values), models), np.nan, order="F")
        rows[:, [position_of(name, positions) for name in names]] = values
        return rows
    if values.ndim == 1 and (models == 1 or len(values) == 0):
        return values.reshape(len(values), models)
    if values.ndim == 1 or values.shape[1] != models:
        raise ValueError(
            f"expected rows of {models} losses, one for each model, not shape {values.shape}"
        )
    return values


def as_weight(w: Any) -> float:
    weight = w if type(w) is float else 1.0 if w is None else as_loss(w, "a weight")
    if not 0.0 <= weight <= LARGEST_WEIGHT:
        raise ValueError(f"a weight must lie between 0 and {LARGEST_WEIGHT:g}, not {weight}")
    return weight


def as_weights(w: Any, samples: int) -> Floats:
    """One weight for each sample, from none, one or many."""
    if w is None or np.ndim(w) == 0:
        return constant(as_weight(w), samples)  # type: ignore[no-any-return]
    weights = as_floats(w, "weights")
    if weights.shape != (samples,):
        raise ValueError(f"expected {samples} weights, one for each sample, not {weights.shape}")
    if samples:
        as_weight(weights.min())
        as_weight(weights.max())
    return weights


def as_sizes(sizes: Any, samples: int) -> Integers:
    """Samples in each period. One size cuts equal periods, and leaves the rest to a last one."""
    given = np.asarray(sizes)
    if given.dtype.kind not in "iuf" or given.ndim > 1:
        raise TypeError(f"sizes must be one whole number, or one for each period, not {sizes!r}")
    if given.dtype.kind == "f" and not np.all(np.isfinite(given) & (given == np.round(given))):
        raise ValueError("sizes must be whole numbers")
    if given.ndim == 0:
        if given < 1:
            raise ValueError(f"sizes must be at least 1, not {sizes}")
        full, rest = divmod(samples, int(given))
        counts = np.full(full + (rest > 0), min(int(given), samples))
        counts[full:] = rest
        return counts
    if len(given) and given.min() < 0:
        raise ValueError(f"sizes must not be negative, but one is {given.min()}")
    if (total := given.sum(dtype=float)) != samples:
        raise ValueError(f"sizes add up to {total:.0f}, but there are {samples} samples")
    return given.astype(np.int64)


class Segmented(NamedTuple):
    """The segments of some samples."""

    names: Sequence[SegmentName]
    codes: Integers  # a place in `names` for each sample, or −1 if it has no segment


def as_segments(column: Any, samples: int) -> Segmented | None:
    """From one name for all samples, a column of names, or several columns, which make tuples."""
    if isinstance(column, np.ndarray) and not column.ndim:
        column = column.item()
    if isinstance(column, tuple) and len(column) == samples > _MOST_PARTS:
        raise TypeError("a tuple names one segment; for a segment for each sample, pass a list")
    if isinstance(column, str | bytes | tuple) or not isinstance(column, Iterable):
        name = as_segment(column)
        return None if name is None else Segmented([name], constant(0, samples))
    cells = cells_of(column, "segment")
    if len(cells) != samples:
        raise ValueError(f"expected {samples} segments, one for each sample, not {len(cells)}")
    try:
        different = dict.fromkeys(cells)
    except TypeError:  # `as_segment` will name the one that cannot be hashed
        different = dict.fromkeys(map(as_segment, cells))
    places: dict[SegmentName, int] = {}
    for cell in different:
        name = as_segment(cell)
        different[cell] = -1 if name is None else places.setdefault(name, len(places))
    return Segmented(list(places), np.fromiter(map(different.get, cells), np.int64, samples))


def segment_of_each(column: Any, samples: int) -> list[SegmentName | None]:
    if (segmented := as_segments(column, samples)) is None:
        return [None] * samples
    names = [*segmented.names, None]
    return [names[code] for code in segmented.codes.tolist()]
