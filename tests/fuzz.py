"""Fuzzes our parsers, with bounds checks on: `make fuzz`. An error or a result is right.

atheris is guided by the Python around the kernels. It cannot see inside them.
"""

import contextlib
import importlib.util
import inspect
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / "build" / "bounds")

import atheris
import numpy as np

import trenches

# Numba cannot compile instrumented code, so these are the modules that hold no kernel.
SOURCE = Path(importlib.util.find_spec("trenches").origin).parent
PLAIN = [
    f"trenches.{path.parent.name}.{path.stem}"
    for path in [*SOURCE.glob("readers/[a-z]*.py"), *SOURCE.glob("features/[a-z]*.py")]
    if not re.search("@(kernel|inline|outline)", path.read_text())
]
for name in PLAIN:
    module = importlib.import_module(name)
    classes = [each for each in vars(module).values() if inspect.isclass(each)]
    for member in [each for owner in [module, *classes] for each in vars(owner).values()]:
        if inspect.isfunction(member) and member.__code__.co_filename == module.__file__:
            atheris.instrument_func(member)

CASES = [
    ({"format": "vw"}, "1 2 0.5 'tag|a:2 x y:3.5e-1 z:red :4 |b long_feature_name x x\n-1 | a\n"),
    ({"format": "vw", "cross": "*:*", "ignore": "b*"}, "1 t|a x y:2 |b z\r\n0 |a :1 :2\n"),
    ({"format": "libsvm"}, "+1 qid:3 0:2 18446744073709551615:1.5 # note\n-1 3:1\n"),
    ({"format": "libffm", "cross": "*:*"}, "1 0:5:2 1:5:0.25\n0 1:7:1\n"),
    ({"format": "csv"}, 'click,a,b\n1,"x ""y""\nz",1.50\r\nno,42.0,NA\n\n0, é ,1e-3'),
    ({"format": "csv"}, "click,a,b\n1,2024-03-01T00:00:00.50+01:00,10:00:00.0Z\n0,,10:00:00-03"),
    ({"format": "tsv", "quotes": False}, 'click\ta\n1\t"x\n0\ty"\n'),
    ({"format": "csv", "text": "a", "numeric": "b", "cross": "a:b"}, "click;a;b\n1;x y x;1,5\n"),
    ({"format": "tsv", "time": "t", "weight": "w"}, "click\tt\tw\ta\n1\t2024-03-01\t2\ttrue\n"),
    ({"format": "jsonl"}, '{"click": 1, "a": "x", "b": [1, "y"], "c": {"d": 0.5}}\n{"click": 0}\n'),
    (
        {"format": "jsonl"},
        '{"click":true,"a":"\\u00e9\\"","b":-1.5e3,"c":null}\n{"click":0,"e":7}\n',
    ),
    ({"format": "csv"}, 'click,a,b,c,d\n1,2.06%,$1.50,"[1, 2]",yes\n0,3%,"$1,200",[\'x\'],N\n'),
    ({"format": "csv", "text": "a"}, "click,a,b\n1,x:0.5|y:2,p\u00a0q\n0,z:1,1.2E+17\n"),
    ({"format": "csv", "impressions": "n"}, 'a,clicks,n\nx,,900\ny,2,700\nTotal: z,2,"1,600"\n'),
]
INPUT = Path(tempfile.mkdtemp()) / "input"


def try_input(data):
    if not data:
        return
    settings = CASES[data[0] % 64 % len(CASES)][0]
    # Repeating a text moves it across the 64-byte windows of the kernels.
    INPUT.write_bytes(data[1:] * (1 + data[0] // 128 * 2))
    model = trenches.Model(**settings, l1=0, threads=1, skip_bad_rows=bool(data[0] & 64))
    with contextlib.suppress(trenches.TrenchesError):
        model.learn(INPUT)
        assert np.isfinite(model.weights()["weight"]).all()
        assert model.weights()["name"].null_count == 0
        model.predict(INPUT)
    with contextlib.suppress(trenches.TrenchesError):
        model = trenches.Model(text="c", numeric="b", l1=0)
        model.learn_one({"a": "x", "b": 1, "c": "y", "d": 0.5, "e": 1}, 1)
        model.learn_one(dict(zip("abcde", data.decode("latin-1").split(","), strict=False)), 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", trenches.TrenchesWarning)
    corpus = Path(__file__).parents[1] / "build" / "fuzz" / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (_, text) in enumerate(CASES):
        for first in number, number + 192:
            (corpus / f"seed{first}").write_bytes(bytes([first]) + text.encode())
            try_input(bytes([first]) + text.encode())
    # Without len_control=0, a run of ten minutes never gets to long inputs.
    flags = ["-len_control=0", f"-artifact_prefix={corpus.parent}/", str(corpus)]
    atheris.Setup([*sys.argv, *flags], try_input)
    atheris.Fuzz()
