"""From a cross-validation frame to a table of what to serve for each series. It needs pandas."""

import numpy as np
import pandas as pd

import stream_assess as sa

rng = np.random.default_rng(0)
months = pd.date_range("2016-01-01", periods=108, freq="MS")
shops = {}
for size in (20, 200, 2000):  # resorts follow the seasons, and towns wander
    shops[f"resort {size}"] = size * (
        2 + np.sin(months.month * np.pi / 6) + rng.normal(0, 0.2, 108)
    )
    shops[f"town {size}"] = size * (3 + rng.normal(0, 0.1, 108).cumsum())
train = pd.DataFrame(shops, months.rename("ds")).melt(
    var_name="unique_id", value_name="y", ignore_index=False
)

# The frame that `cross_validation(h=3, n_windows=69)` gives in statsforecast and its kin.
cv = pd.DataFrame(
    {
        "unique_id": shop,
        "ds": months[now + lead],
        "cutoff": months[now],
        "y": sales[now + lead],
        "Naive": sales[now],
        "SeasonalNaive": sales[now + lead - 12],
        "WindowAverage": np.mean(sales[now - 11 : now + 1]),
    }
    for shop, sales in shops.items()
    for now in range(36, 105)
    for lead in (1, 2, 3)
)

report = sa.report(cv, metric="mase", season=12, history=train, by="unique_id")
print(report)

table = report.to_frame()
serve = table[table.best].set_index("unique_id")[["model", "value", "low", "high"]]
print(f"\nWhat to serve, and its MASE\n{serve.round(2)}")
