"""Shadow a new model, give it 5% of the traffic, and promote it once the evidence is in."""

import random

import stream_assess as sa

rng = random.Random(1)
monitor = sa.Monitor(["live", "canary"], period=200, on_event=lambda e: print("!", e.kind, e.model))

for request in range(30_000):
    # The two are alike until the data shifts, which harms only the live model.
    error_rates = {"live": 0.1 if request < 10_000 else 0.3, "canary": 0.1}
    if request < 4000:  # in the shadow test, both answer every request
        answering = ["live", "canary"]
    else:  # each then gets its own, drawn at random, or the comparison would not be fair
        answering = ["canary" if rng.random() < 0.05 else "live"]
    monitor.update({name: rng.random() < error_rates[name] for name in answering})

    if request % 6000 == 3999:
        print(f"After {request + 1:,} requests. {monitor.snapshot().verdict}")

print(f"\n{monitor}")
