"""Each row's LogLoss and log-odds, computed with a logarithm that LLVM can vectorise."""

import math

import numpy as np

from trenches.jit import inline, kernel
from trenches.jit.machine import bits_of_float, float_of_bits, signed, unsigned

MIN_PROBABILITY = 1e-15
_LN_2 = math.log(2)
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


def as_floats(values: np.ndarray) -> np.ndarray:
    """Return a contiguous, writable float64 array, so that each kernel is compiled only once."""
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.writeable else values.copy()


def log_losses(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the LogLoss of each prediction. The last axis of `predicted` is the rows."""
    losses = np.empty(predicted.shape)
    _fill_log_losses(as_floats(predicted).ravel(), as_floats(labels), losses.ravel())
    return losses


def logit(predicted: np.ndarray) -> np.ndarray:
    """Return the log-odds of probabilities."""
    log_odds = np.empty(predicted.shape)
    _fill_logits(as_floats(predicted).ravel(), log_odds.ravel())
    return log_odds


@inline
def _log(x: float) -> float:
    """Return ln(x) to about one unit in the last place, for a positive normal number."""
    # x = 2^k (1 + f), with 1 + f between √½ and √2.
    bits = signed(bits_of_float(x))
    k = (bits - _BITS_OF_ROOT_HALF) >> 52
    f = float_of_bits(unsigned(bits - (k << 52))) - 1
    # ln(1 + f) = 2 atanh(s) = 2s + 2s³/3 + 2s⁵/5 + ..., where s = f / (2 + f), so 2s = f - sf.
    s = f / (2 + f)
    s2, s4 = s * s, (s * s) * (s * s)
    odd = 2 / 3 + s4 * (2 / 7 + s4 * (2 / 11 + s4 * (2 / 15 + s4 * (2 / 19))))
    even = 2 / 5 + s4 * (2 / 9 + s4 * (2 / 13 + s4 * (2 / 17)))
    return np.int32(k) * _LN_2 + (f - s * (f - (s2 * odd + s4 * even)))


@kernel
def _fill_log_losses(predicted: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(predicted), max(1, len(labels))):
        for row in range(len(labels)):
            at = unsigned(start + row)
            clipped = min(max(predicted[at], MIN_PROBABILITY), 1 - MIN_PROBABILITY)
            out[at] = -_log(abs(1 - labels[row] - clipped))


@kernel
def _fill_logits(predicted: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(predicted)):
        out[i] = _log(predicted[i] / (1 - predicted[i]))
