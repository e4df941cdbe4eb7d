"""Fits a line to noisy points by gradient descent: fit.py RATE MOMENTUM SEED."""

import json
import random
import sys

rate, momentum, seed = map(float, sys.argv[1:])
noise = random.Random(seed)
points = [(x / 50, 3 * x / 50 + noise.gauss(0, 0.1)) for x in range(-50, 50)]
slope = speed = 0.0
for _ in range(40):
    gradient = sum(2 * x * (slope * x - y) for x, y in points) / len(points)
    speed = momentum * speed - rate * gradient
    slope += speed
loss = sum((slope * x - y) ** 2 for x, y in points) / len(points)
# The last line of standard output is the job's result.
print(json.dumps({"loss": loss, "slope": slope}))
