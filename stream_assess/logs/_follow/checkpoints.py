"""What a watch saves: its monitor, and in the same file how far it had got in the log."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ..._monitors.base import core_of
from ..._monitors.saving import storage
from ..._monitors.saving.cores import capture, restore
from ..._monitors.saving.migrations import Contents, StateFileError, migrated
from ..._values.checks import Message
from ..._values.config import MonitorConfig
from ..._values.times import zone_name
from .._blocks import column
from .._formats.text_files import Dialect
from .._long_rows import PendingSamples
from .._monitoring import Assessment
from .._request import Request
from .._row_scorer import RowScorer
from .._tally import Tally
from .feeds import Place, Position, Trail
from .rotations import Passed, Seen

_DECISIVE = ("time", "target", "models", "weight", "where", "model_column", "value_column")
_PLAIN = ("row", "files", "newest", "ending", "repeats", "bookmarks")  # fields of a place
_TALLIED = ("skipped", "odd", "examples")


def _decisive_options(request: Request, config: MonitorConfig) -> dict[str, str]:
    """The options that cannot change without changing what the saved sums mean."""
    options = {name: getattr(request, name) for name in (*_DECISIVE, "id_columns", "unique_ids")}
    options["higher_is_better"] = bool(config.higher_is_better)
    options["margin"], options["tolerance"] = config.margin, config.tolerance
    options["by"] = request.by if len(request.by) > 1 else next(iter(request.by), None)
    options["where"] = sorted((name, sorted(values)) for name, values in request.where.items())
    if request.missing is not None:
        options["missing"] = sorted({spelling.strip().lower() for spelling in request.missing})
    options["loss"], options["timezone"] = request.loss_name, zone_name(config.clock.zone)
    options["period"] = config.period
    options["rule"] = type(config.rule).__name__, getattr(config.rule, "k", None)
    if request.unit is not None:
        options["unit"] = request.unit
    if config.limits:
        options["limit"] = sorted(config.limits)
    if request.classes is not None:
        options["classes"] = list(request.classes)
    if scorer := request.metric_scorer:
        options["metric"] = [metric.name for metric in scorer.metrics]
        options["threshold"], options["positive"] = scorer.given_threshold, scorer.positive
    return {name: repr(value) for name, value in options.items()}


def _trail_fields(trail: Trail) -> dict[str, Any]:
    return {"position": trail.position, "passed": trail.passed, "trusting": trail.trusting}


def _trail_from(saved: Mapping[str, Any], saved_at: float) -> Trail:
    passed = None if saved["passed"] is None else tuple(Passed(*p) for p in saved["passed"])
    return Trail(Position(*saved["position"]), passed, bool(saved["trusting"]), saved_at)


class Checkpoint(NamedTuple):
    """A state file, and the parts of a watch that go into it."""

    path: Path
    request: Request
    assessment: Assessment
    row_scorer: RowScorer
    tally: Tally
    waiting: PendingSamples

    def save(self, place: Place) -> None:
        storage.write(self.path, "monitor", lambda: self._contents(place), overwrite=False)

    def _contents(self, place: Place) -> Contents:
        if not self.assessment.started:  # so only where the log begins is worth keeping
            return Contents({"watch": _trail_fields(place.trail)}, {})
        fields, arrays, _ = capture(core_of(self.assessment.overall))
        waiting = self.waiting.rows
        fields["watch"] = {
            "options": _decisive_options(self.request, self.assessment.config),
            **_trail_fields(place.trail),
            **{name: getattr(place, name) for name in _PLAIN},
            "layout": place.dialect,
            "seen": place.seen,
            "learnt": self.row_scorer.learnt(),
            "tally": {name: getattr(self.tally, name) for name in _TALLIED},
            "waiting_times": self.waiting.recent,
            "waiting_keys": waiting["key"].to_pylist() if waiting else [],
            "waiting_columns": waiting.schema.names if waiting else [],
        }
        for name in fields["watch"]["waiting_columns"]:
            if name != "key":
                arrays[f"waiting.{name}"] = column(waiting, name)
        return Contents(fields, arrays)

    def load(self) -> Place | None:
        """Fill the parts from the file, if anything has been saved."""
        if not (self.path.exists() and (status := self.path.stat()).st_size):
            return None
        budget = self.assessment.config.memory_budget
        with storage.opened(self.path, "monitor", 2 * budget) as whole:
            self._refuse_mismatch(whole.fields.get("watch"))
            fields, arrays, _ = migrated("watch", whole)
            saved = fields["watch"]
            trail = _trail_from(saved, status.st_mtime)
            if "options" not in saved:
                return Place(trail)
            self.row_scorer.recall(saved["learnt"])
            for name in _TALLIED:
                setattr(self.tally, name, saved["tally"][name])
            contents = Contents(fields, arrays, whole.version)  # cores migrate as they are restored
            self.assessment.adopt(restore(contents, budget))
            self.waiting.recent = [int(time) for time in saved["waiting_times"]]
            if columns := saved["waiting_columns"]:
                keys = pa.array(saved["waiting_keys"], pa.string())
                rows = {n: keys if n == "key" else arrays[f"waiting.{n}"] for n in columns}
                self.waiting.rows = pa.record_batch(rows)
            return Place(
                trail,
                dialect=saved["layout"] and Dialect(*saved["layout"]),
                seen=Seen(*saved["seen"]),
                **{name: saved[name] for name in _PLAIN},
            )

    def _refuse_mismatch(self, saved: Any) -> None:
        if saved is None:
            raise StateFileError("it was not saved by watch, so it has no place in a log")
        if "options" not in saved:
            return
        options = _decisive_options(self.request, self.assessment.config)
        before = saved["options"]
        changed = [name for name in options | before if before.get(name) != options.get(name)]
        if ("metric" in before) != ("metric" in options):  # the rest then differ as a consequence
            changed = ["metric"]
        if changed:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in changed)
            raise StateFileError(
                Message(
                    "it was saved with another {}; give the same options, or another {state=}",
                    flags,
                )
            )
