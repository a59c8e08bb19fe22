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


class Ftrl:
    def __init__(self, alpha=0.1, beta=0.1, l1=1.0, l2=1.0):
        self.alpha, self.beta, self.l1, self.l2 = alpha, beta, l1, l2
        self.z, self.n = defaultdict(float), defaultdict(float)

    def weight(self, i):
        z = self.z[i]
        if abs(z) <= self.l1:
            return 0.0
        rate = (self.beta + math.sqrt(self.n[i])) / self.alpha + self.l2
        return -(z - math.copysign(self.l1, z)) / rate

    def predict(self, x):
        return sigmoid(sum(self.weight(i) * value for i, value in x.items()))

    def learn(self, x, y, weight=1.0):
        p = self.predict(x)
        for i, value in x.items():
            g = weight * (p - y) * value
            s = (math.sqrt(self.n[i] + g * g) - math.sqrt(self.n[i])) / self.alpha
            self.z[i] += g - s * self.weight(i)
            self.n[i] += g * g
        return p
