"""The coverage of the interval."""

import numpy as np

import stream_assess as sa

# From standard normal draws to losses, and the mean of those.
NOISES = {
    "0/1": (lambda z: 1.0 * (z > 0.8416), 0.2),
    "rare 0/1": (lambda z: 1.0 * (z > 2.3263), 0.01),
    "squared": (np.square, 1.0),
    "heavy-tailed": (lambda z: np.exp(1.2 * z - 0.72), 1.0),
}


def print_table(title: str, columns: list[str], rows: dict[str, list[str]]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_coverage(runs: int, sizes: tuple[int, ...] = (1, 10, 100)) -> None:
    """The share of periods, in stationary streams of 300, whose interval holds the true mean."""
    rng, rules = np.random.default_rng(0), {"default": None, "paper": sa.PaperRule()}
    cases = [(name, size) for name in rules for size in sizes if name == "default" or size > 1]

    def coverage(noise: str, rule: str, size: int) -> float:
        loss, mean = NOISES[noise]
        trace = sa.replay(loss(rng.normal(size=300 * size)), size, rule=rules[rule])
        return float(np.mean((trace.low <= mean) & (mean <= trace.high)))

    rows = {
        noise: [f"{100 * np.mean([coverage(noise, *c) for _ in range(runs)]):.1f}" for c in cases]
        for noise in NOISES
    }
    print_table("% covered, by rule and period", [f"{rule}, {size}" for rule, size in cases], rows)
