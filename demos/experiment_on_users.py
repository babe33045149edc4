"""Split users among three prompts, and choose the best one that is affordable."""

import random

import stream_assess as sa

PROMPTS = {"live": (0.35, 0.001), "short": (0.15, 0.0012), "long": (0.1, 0.0045)}  # errors, cost

rng = random.Random(1)
monitor = sa.Monitor(PROMPTS, period=200, limits={"cost": 0.002})
# Each user keeps one prompt, and some are far harder to please than others.
users = [(rng.choice(list(PROMPTS)), rng.uniform(0, 2)) for _ in range(1500)]

for _ in range(20_000):
    user = rng.randrange(len(users))
    prompt, difficulty = users[user]
    error_rate, price = PROMPTS[prompt]
    wrong, cost = rng.random() < error_rate * difficulty, price * rng.uniform(0.5, 1.5)
    monitor.update({prompt: wrong}, unit=user, measures={"cost": {prompt: cost}})

snapshot = monitor.snapshot()
print(snapshot)
