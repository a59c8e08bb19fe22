"""docs/keys.md, followed to the letter, as someone would who scores a model in another language."""

import re
import struct
import unicodedata

MASK, GOLDEN, INTERCEPT = 2**64 - 1, 0x9E3779B97F4A7C15, 2**63
MOMENT = r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d:\d\d:\d\d)(\.\d+)?(?:Z|([+-]\d\d)(?::?(\d\d))?)?"


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def hash_text(seed, text):
    data = text.encode()
    state = seed + len(data) * GOLDEN & MASK
    for start in range(0, max(1, len(data)), 8):
        state = mix(state ^ int.from_bytes(data[start : start + 8], "little"))
    return max(state, 1)


def combine(left, right):
    return max(mix(left * GOLDEN + right & MASK), 1)


def seed(column):
    return hash_text(GOLDEN, unicodedata.normalize("NFC", column).strip().lower())


def canonical(cell):
    text = unicodedata.normalize("NFC", cell).strip(" \t\n\v\f\r")
    if text in ("", "NaN", "nan"):
        return None
    if text.isascii() and text.lower() in ("true", "false"):
        return text.lower()
    if moment := re.fullmatch(MOMENT, text, re.ASCII):
        date, clock, fraction, hours, minutes = moment.groups("")
        clock += fraction.rstrip("0").rstrip(".")
        zone = hours + (minutes or "00") if (hours[1:] + minutes).strip("0") else ""
        return date if date and clock + zone == "00:00:00" else f"{date} {clock}{zone}".strip()
    with_zeros = re.fullmatch(r"-0|-?(0|[1-9][0-9]*)\.0+", text)
    scientific = re.fullmatch(r"-?[0-9](\.[0-9]*[eE][+-]?|[eE][+-])[0-9]+", text)
    if scientific and float(text) == 0 and re.match(r"[-0.]*[1-9]", text):
        return text
    if (with_zeros or scientific) and abs(float(text)) <= 2**53 and float(text).is_integer():
        return str(int(text.split(".")[0]) if with_zeros else int(float(text)))
    return text


def category(column, cell):
    text = canonical(cell)
    return None if text is None else hash_text(seed(column), text)


def numeric(column):
    return combine(seed(column), 1)


def bucket(column, number, per_octave=2, edges=()):
    (bits,) = struct.unpack("<Q", struct.pack("<d", number))
    fraction = bits & (2**52 - 1)
    code = 0 if bits >> 52 & 0x7FF == 0 else bits - fraction + (fraction * per_octave >> 52)
    return combine(combine(seed(column), 2 + sum(edge <= number for edge in edges)), code)
