"""Blend five pollsters, put an interval around the blend, and track how bad the worst days get."""

import collections
import math

from river import datasets

import stream_assess as sa

POLLSTERS = ["gallup", "ipsos", "morning_consult", "rasmussen", "you_gov"]
blend, bad_day = sa.Blend(POLLSTERS), sa.Quantile(0.95)
squares: dict[str, float] = collections.defaultdict(float)
missed = 0

for days, (x, approval) in enumerate(datasets.TrumpApproval(), 1):
    polls = {name: x[name] for name in POLLSTERS}
    prediction, (low, high) = blend.predict(polls), blend.interval(polls, level=0.9)

    # Only now is the label known.
    blend.update(approval, polls)
    bad_day.update(abs(polls["gallup"] - approval))
    missed += not low <= approval <= high
    for name, value in (polls | {"blend": prediction}).items():
        squares[name] += (value - approval) ** 2

    if days % 250 == 0:
        print(f"Day {days}: {approval:.1f}, against {low:.1f} to {high:.1f} from {blend}")
        print(f"  On one day in twenty, Gallup is now off by more than {bad_day.value:.1f}.")

print(f"\nThe 90% intervals missed on {missed / days:.1%} of {days:,} days.")
print("Root mean squared errors:")
for name, total in sorted(squares.items(), key=lambda item: item[1]):
    print(f"  {name:16}{math.sqrt(total / days):.2f}")
print("The label is itself an average of polls, which flatters any blend.")
