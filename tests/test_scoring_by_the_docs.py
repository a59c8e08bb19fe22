"""Scores serving models by docs/keys.md and docs/model-file.md alone, with no code of the package."""

import fnmatch
import itertools
import json
import math
from collections import Counter
from pathlib import Path

import key_spec
import numpy as np
import pytest
from helpers import ADS

import trenches


class ModelFile:
    def __init__(self, path):
        self.data = Path(path).read_bytes()
        size = int.from_bytes(self.data[-40:-32], "little")
        self.manifest = json.loads(self.data[-40 - size : -40])
        self.tables = [self.columns(table["state"]) for table in self.manifest["tables"]]
        settings = self.manifest["settings"]
        self.variants = [settings | own for own in (settings["variants"] or {"": {}}).values()]
        shared = [n for n, own in enumerate(self.variants) if not own["hash_bits"]]
        hashed = [n for n, own in enumerate(self.variants) if own["hash_bits"]]
        self.places = {n: (0, column) for column, n in enumerate(shared)}
        self.places |= {n: (table, 0) for table, n in enumerate(hashed, bool(shared))}

    def columns(self, chunks):
        found = {}
        for chunk in chunks:
            at = chunk["offset"]
            for column in chunk["columns"]:
                values = np.frombuffer(self.data, column["type"], column["count"], at)
                found.setdefault(column["name"], []).append(values)
                at += values.nbytes
        return {name: np.concatenate(parts) for name, parts in found.items()}

    def array(self, entry):
        (numbers,) = self.columns(entry["chunks"]).values()
        return numbers.reshape(entry["shape"]).astype(float)

    def stored(self, name, variant, key):
        number, column = self.places[variant]
        table = self.tables[number]
        found = table[f"{name}.{column}" if column else name][table["key"] == np.uint64(key)]
        return found[0] if len(found) else 0


def features_of(column, cell):
    name, kind = column["name"], column["kind"]
    if cell is None:
        return {}
    if kind == "numeric":
        scale = column.get("scale")
        return {key_spec.numeric(name): min(max(cell / scale, -1000), 1000) if scale else cell}
    if kind == "bucket" or (column.get("buckets_fractions") and cell % 1):
        return {key_spec.bucket(name, cell, edges=column.get("edges", ())): 1}
    texts = cell.split() if kind == "text" else [str(cell)]
    return Counter(key_spec.category(name, text) for text in texts)


def features(schema, own, row):
    """The place of its column, or None for a cross, its key and its value."""
    columns = schema["columns"]
    cells = [features_of(column, row[column["name"]]) for column in columns]
    dropped = {
        place
        for place, column in enumerate(columns)
        if any(fnmatch.fnmatch(column["name"], pattern) for pattern in own["without"])
    }
    for place, column in enumerate(columns):
        if column["is_feature"] and place not in dropped:
            yield from ((place, *each) for each in cells[place].items())
    for a, b in schema["crosses"]:
        names = {columns[a]["name"], columns[b]["name"]}
        if not dropped & {a, b} and names not in [set(n.split(":")) for n in own["without"]]:
            for (k, x), (m, y) in itertools.product(cells[a].items(), cells[b].items()):
                yield None, key_spec.combine(k, m), x * y


def pairs(file, variant, own, entry, found):
    columns, values, sums = file.manifest["schema"]["columns"], file.array(entry["values"]), {}
    for place, key, value in found:
        seed = place is not None and f"{key_spec.seed(columns[place]['name']):016x}"
        if seed in entry["fields"]:
            field = entry["fields"].index(seed)
            sums[field] = sums.get(field, 0) + value * values[file.stored("vector", variant, key)]
    size, total = -(-own.get("factors", 4) // 4) * 4, 0
    for f, g in itertools.combinations(sorted(sums), 2):
        if own["interactions"] == "ffm":
            total += sums[f][g * size :][:size] @ sums[g][f * size :][:size]
        else:
            r = file.array(entry["r"])[f, g] if own["interactions"] == "fwfm" else 1
            total += r * sums[f] @ sums[g]
    return total


def log_odds_of_variants(file, row):
    manifest = file.manifest
    entries = iter(manifest.get("vectors", []))
    for variant, own in enumerate(file.variants):
        found = list(features(manifest["schema"], own, row))
        if own["normalize"]:
            norm = np.linalg.norm([x for _, _, x in found], int(own["normalize"][1]))
            found = [(place, key, x / norm) for place, key, x in found]
        found += [(None, key_spec.INTERCEPT, 1)] * own["intercept"]
        if bits := own["hash_bits"]:
            found = [(p, max(1, key >> 64 - bits << 64 - bits), x) for p, key, x in found]
        total = sum(file.stored("weight", variant, key) * x for _, key, x in found)
        if own.get("prior"):
            clicks, rows = manifest["prior"]["clicks"], manifest["prior"]["rows"]
            total += math.log((clicks + 0.5) / (rows - clicks + 0.5))
        if own.get("interactions") and (entry := next(entries)):
            total += pairs(file, variant, own, entry, found)
        yield min(max(total, -35), 35)


def added_by_trees(file, row):
    trees, columns = file.manifest["trees"], file.manifest["schema"]["columns"]
    by_seed = {f"{key_spec.seed(column['name']):016x}": column for column in columns}
    keys, inputs, counts = [], [], file.columns(trees["counts"]["state"])
    for seed in trees["columns"]:
        column, cell = by_seed[seed], row[by_seed[seed]["name"]]
        keys.append(next(iter(features_of(column, cell)), int(seed, 16)))
        inputs.append(-32768)
        if column["kind"] == "bucket" and cell:
            half, exponent = math.frexp(cell)
            reached = sum(edge <= cell for edge in column["edges"])
            inputs[-1] = (exponent + 1022) * 2 + int(4 * half - 2) + reached
    for combination in trees["combinations"]:
        key = np.bitwise_xor.reduce(np.array([keys[each] for each in combination], np.uint64))
        inputs += [
            counts[name][counts["key"] == key].sum() for name in ("rows_level", "rate_level")
        ]
    arrays = (file.array(trees["forest"][name]) for name in ("inputs", "thresholds", "values"))
    for splits, thresholds, values in zip(*arrays, strict=True):
        node = 1
        for _ in range(6):
            node = 2 * node + (inputs[int(splits[node])] > thresholds[node])
        yield values[node]


def probability(file, row):
    manifest = file.manifest
    log_odds = np.dot(list(log_odds_of_variants(file, row)), manifest.get("blend") or [1])
    log_odds += math.log(manifest["settings"]["negative_rate"]) + manifest.get("shifts", [0])[0]
    log_odds += sum(added_by_trees(file, row)) if "trees" in manifest else 0
    if not (layer := manifest["calibration"]):
        return 1 / (1 + math.exp(-log_odds))
    keys, curves = layer["variants"][0].values()
    (key,) = (layer["column"] and features_of(layer["column"], row[layer["column"]["name"]])) or [0]
    own = [curves[keys.index(f"{key:016x}") + 1]] if f"{key:016x}" in keys else []
    if layer["method"] == "power":
        scale, power = [*own, curves[0]][0]
        return scale * (1 + math.exp(-log_odds)) ** -power
    for before, after in curves[0], *own:
        log_odds += np.interp(log_odds, before, np.subtract(after, before))
    return 1 / (1 + math.exp(-log_odds))


MIXED = {
    "hashed": {"hash_bits": 8, "without": ["u*"]},
    "plain": {"without": ["country:ad"], "intercept": False},
    "fm": {"interactions": "fm", "fields": ["country", "query", "ad"], "normalize": "l1"},
}


@pytest.mark.parametrize(
    "settings",
    [
        {"negative_rate": 0.1, "calibrate": "power", "calibrate_by": "bid"},
        {"normalize": "l2", "numeric": ["position"], "without": ["device"], "l1": 0.1},
        {"hash_bits": 9, "bags": 2, "dropout": 0.1, "calibrate": "isotonic"},
        {"interactions": "ffm", "factors": 3, "prior": True},
        {"interactions": "fwfm", "half_life": 9000},
        {"auto": True, "calibrate": "isotonic", "calibrate_by": "country"},
        {"blend": True, "variants": MIXED},
    ],
    ids=lambda settings: ",".join(settings),
)
def test_the_pages_are_enough(ads, settings):
    model = trenches.Model(**ADS, **settings)
    model.learn(ads[:8000])
    model.export("m")
    rows = ads[-30:].to_pylist()
    rows[0] |= {"country": None, "bid": None, "ad": "unseen", "query": "red red"}
    file = ModelFile("m")
    assert [probability(file, row) for row in rows] == pytest.approx(model.predict(rows), rel=1e-5)
