"""Plain, slow versions of the methods, which share no code with the product."""

import itertools
import math
from collections import Counter, defaultdict


def bucket(number, per_octave=2):
    if number == 0:
        return 0
    half, exponent = math.frexp(abs(number))
    return number > 0, exponent - 1, math.floor(per_octave * (2 * half - 1))


def features(row, kinds, crosses=(), intercept=True):
    by_column = {}
    for name, kind in kinds.items():
        value = row.get(name)
        if value is None:
            by_column[name] = {}
        elif kind == "text":
            by_column[name] = {(name, w): n for w, n in Counter(value.split()).items()}
        elif kind == "numeric":
            by_column[name] = {(name,): value} if value else {}
        else:
            by_column[name] = {(name, bucket(value) if kind == "bucket" else value): 1.0}
    x = {key: value for each in by_column.values() for key, value in each.items()}
    for cross in crosses:
        for parts in itertools.product(*(by_column[name].items() for name in cross)):
            x[tuple(sorted((key for key, _ in parts), key=repr))] = math.prod(v for _, v in parts)
    return x | ({"intercept": 1.0} if intercept else {})


def sigmoid(log_odds):
    return 1 / (1 + math.exp(-max(-35, min(35, log_odds))))


class Learner:
    """Every rule and rate."""

    def __init__(
        self,
        alpha=0.1,
        beta=0.1,
        l1=1.0,
        l2=1.0,
        rule="ftrl",
        rate="gradients",
        rate_power=0.5,
        min_count=10,
    ):
        self.alpha, self.beta, self.l1, self.l2 = alpha, beta, l1, l2
        self.rule, self.rate, self.power, self.min_count = rule, rate, rate_power, min_count
        self.z, self.n, self.w = defaultdict(float), defaultdict(float), defaultdict(float)
        self.counts, self.sightings, self.rows = defaultdict(float), Counter(), 0

    def eta(self, i):
        n = self.rows if self.rate == "global" else self.n[i]
        return self.alpha / (self.beta + n**self.power)

    def weight(self, i):
        if self.rule not in ("ftrl", "rda"):
            return self.w[i]
        z = self.z[i]
        if abs(z) <= self.l1:
            return 0.0
        rate = (self.beta + self.n[i] ** self.power) / self.alpha + self.l2
        return -(z - math.copysign(self.l1, z)) / rate

    def predict(self, x):
        return sigmoid(sum(self.weight(i) * value for i, value in x.items()))

    def learn(self, x, y, weight=1.0):
        p = self.predict(x)
        self.rows += weight > 0
        for i, value in x.items() if weight else ():
            g, w, before = weight * (p - y) * value, self.weight(i), self.n[i]
            self.sightings[i] += 1
            self.counts[i, y] += weight
            clicks, others = self.counts[i, 1], self.counts[i, 0]
            by_counts = clicks * others / (clicks + others)
            self.n[i] = by_counts if self.rate == "counts" else before + g * g
            s = (self.n[i] ** self.power - before**self.power) / self.alpha
            self.z[i] += g - s * w * (self.rule == "ftrl")
            if self.rule == "fobos":
                w -= self.eta(i) * g
                self.w[i] = math.copysign(max(0, abs(w) - self.eta(i) * self.l1), w)
            elif self.rule == "ogd" or (
                self.rule == "ogd-count" and self.sightings[i] > self.min_count
            ):
                self.w[i] -= self.eta(i) * g
        return p
