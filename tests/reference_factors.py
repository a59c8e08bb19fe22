"""Plain, slow versions of the prior and the factorisation machines, from their formulas alone.

A row is what `reference.features` gives: its keys are (column, value), or (column,) for a number.
"""

import itertools
import math
from collections import Counter, defaultdict

import numpy as np
import reference

PAIR_ALPHA, PAIR_BETA = 0.2, 0.01


class Prior:
    def __init__(self):
        self.clicks = self.rows = 0.0

    def log_odds(self):
        rate = (self.clicks + 0.5) / (self.rows + 1)
        return math.log(rate / (1 - rate))

    def learn(self, y, weight):
        self.clicks, self.rows = self.clicks + weight * y, self.rows + weight


class Interactions:
    """The terms of pairs. `start(feature, other_field)` gives a vector's first numbers.

    `numbers` has each vector under ("v", feature, other field or None), and each weight of a pair
    of fields under ("r", field, field).
    """

    def __init__(self, kind, fields, start, alpha, beta, min_count=1):
        self.kind, self.fields, self.start = kind, fields, start
        self.alpha, self.beta, self.min_count = alpha, beta, min_count
        self.numbers, self.squares, self.sightings = {}, defaultdict(float), Counter()
        for pair in itertools.combinations(sorted(fields), 2) if kind == "fwfm" else ():
            self.numbers["r", *pair] = np.ones(1)

    def _features(self, x):
        """Return the features that belong to a field: neither crosses nor the intercept."""
        return [i for i in x if i != "intercept" and i[0] in self.fields]

    def see(self, x):
        for i in self._features(x):
            self.sightings[i] += 1
            if self.sightings[i] == self.min_count:
                for field in self.fields if self.kind == "ffm" else [None]:
                    self.numbers["v", i, field] = np.array(self.start(i, field), float)

    def _pairs(self, x):
        """Yield the names of each pair's two vectors and of its weight, and its x_i x_j."""
        ready = [i for i in self._features(x) if self.sightings[i] >= self.min_count]
        for i, j in itertools.combinations(ready, 2):
            if i[0] != j[0]:
                for_j, for_i = (j[0], i[0]) if self.kind == "ffm" else (None, None)
                yield ("v", i, for_j), ("v", j, for_i), ("r", *sorted([i[0], j[0]])), x[i] * x[j]

    def log_odds(self, x):
        at = self.numbers
        return sum(at.get(r, [1])[0] * (at[u] @ at[v]) * xx for u, v, r, xx in self._pairs(x))

    def gradients(self, x):
        """Return the gradient of `log_odds` in each of the `numbers` that it depends on."""
        at, found = self.numbers, defaultdict(float)
        for u, v, r, xx in self._pairs(x):
            found[u] += at.get(r, 1) * at[v] * xx
            found[v] += at.get(r, 1) * at[u] * xx
            if r in at:
                found[r] += np.array([at[u] @ at[v] * xx])
        return found

    def learn(self, x, error):
        for name, gradient in self.gradients(x).items():
            g = error * gradient
            self.squares[name] += g * g
            alpha, beta = (PAIR_ALPHA, PAIR_BETA) if name[0] == "r" else (self.alpha, self.beta)
            self.numbers[name] = self.numbers[name] - alpha * g / (beta + self.squares[name] ** 0.5)


class Machine(reference.Learner):
    """The linear learner, whose log-odds gain a prior and interactions. Either may be None."""

    def __init__(self, prior, interactions, **linear):
        super().__init__(**linear)
        self.prior, self.interactions = prior, interactions

    def predict(self, x):
        linear = sum(self.weight(i) * value for i, value in x.items())
        prior = self.prior.log_odds() if self.prior else 0
        pairs = self.interactions.log_odds(x) if self.interactions else 0
        return reference.sigmoid(linear + prior + pairs)

    def learn(self, x, y, weight=1.0):
        if self.interactions and weight:
            self.interactions.see(x)
        p = super().learn(x, y, weight)
        if self.interactions:
            self.interactions.learn(x, weight * (p - y))
        if self.prior:
            self.prior.learn(y, weight)
        return p
