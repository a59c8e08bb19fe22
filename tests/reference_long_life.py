"""Plain, slow versions of forgetting, the bound and rows of counts."""

import math

from reference import Learner, sigmoid


class Forgetting(Learner):
    def __init__(self, half_life, **settings):
        super().__init__(**settings)
        self.half_life, self.now, self.touched = half_life, -math.inf, {}

    def fade(self, features):
        for i in features:
            gamma = 2 ** (-(self.now - self.touched.get(i, self.now)) / self.half_life)
            self.z[i], self.n[i], self.touched[i] = (
                self.z[i] * gamma,
                self.n[i] * gamma**2,
                self.now,
            )

    def learn_at(self, moment, x, y):
        self.now = max(self.now, moment)
        self.fade(x)
        return self.learn(x, y)

    def predict_now(self, x):
        self.fade(x)
        return self.predict(x)


class Bounded(Learner):
    def __init__(self, most, keys, **settings):
        super().__init__(**settings)
        self.most, self.keys, self.seen, self.evictions, self.evicted = most, keys, {}, 0, 0

    def worth(self, i):
        w = abs(self.weight(i))
        worth = (self.n[i] ** 0.5 + w) * (4 if w else 1) / (1 + self.evictions - self.seen[i])
        fraction, exponent = math.frexp(worth)
        return exponent, math.floor(fraction * 2**21), self.keys[i] % 2**32

    def learn(self, x, y):
        if len(self.seen.keys() | x.keys()) > self.most:
            ranked = sorted(self.seen.keys() - {"intercept"}, key=self.worth)
            for i in ranked[: len(self.seen) - int(0.75 * self.most)]:
                del self.seen[i], self.z[i], self.n[i]
                self.evicted += 1
            self.evictions += 1
        self.seen |= dict.fromkeys(x, self.evictions)
        return super().learn(x, y)


class Counting(Learner):
    def after_step(self, x, rate, weight, p):
        """The z and n that a step gives, whose gradient is taken at p."""
        z, n = {}, {}
        for i, value in x.items():
            n[i] = self.n[i] + weight * (rate * (1 - p) ** 2 + (1 - rate) * p**2) * value**2
            s = (n[i] ** 0.5 - self.n[i] ** 0.5) / self.alpha
            z[i] = self.z[i] + weight * (p - rate) * value - s * self.weight(i)
        return z, n

    def learn_counts(self, x, rate, weight):
        low, high = sorted([self.predict(x), rate])
        for _ in range(60):
            p, after = (low + high) / 2, Learner(self.alpha, self.beta, self.l1, self.l2)
            after.z, after.n = self.after_step(x, rate, weight, p)
            low, high = (
                (p, high) if sigmoid(sum(after.weight(i) * x[i] for i in x)) > p else (low, p)
            )
        self.z.update(after.z)
        self.n.update(after.n)
