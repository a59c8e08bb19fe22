from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import read_probabilities, write

import trenches

SETTINGS = {"alpha": 0.3, "beta": 1.0, "l1": 0.5, "l2": 1.0}
FLAGS = [f"--{name}={value}" for name, value in SETTINGS.items()]


@pytest.fixture
def halfway():
    """Three lines as the Java program writes them after 2,000 rows, and 100 more rows."""
    random, slow = np.random.default_rng(0), reference.Learner(**SETTINGS)
    X = random.uniform(-1, 1, (2100, 12))
    y = (3 * X[:, 10] + random.normal(size=2100) > 0).astype(int)
    for row, label in zip(X[:2000], y, strict=False):
        w = [slow.weight(i) for i in range(12)]
        slow.learn(dict(enumerate(row)), label)
    lines = [[slow.n[i] for i in range(12)], [slow.z[i] for i in range(12)], w]
    write("java.txt", "\r\n".join("".join(f"{v:.17E} " for v in line) for line in lines))
    np.savetxt("rest.csv", np.column_stack([y, X])[2000:], delimiter=",")
    return slow, X[2000:], y[2000:]


def test_an_imported_model_predicts_and_trains_on(cli, halfway):
    slow, X, y = halfway
    assert "warning" not in cli("import", "java.txt", "-o", "m", *FLAGS).err
    expected = [slow.predict(dict(enumerate(row))) for row in X]
    np.testing.assert_allclose(trenches.load("m").predict("rest.csv", header=False), expected)
    np.testing.assert_allclose(trenches.load("m").predict(X), expected)
    cli("train", "rest.csv", "--no-header", "--resume=m", "--predictions=p.csv")
    expected = [slow.learn(dict(enumerate(row)), label) for row, label in zip(X, y, strict=True)]
    np.testing.assert_allclose(read_probabilities("p.csv"), expected)

    cli("export", "m", "--as=three-line", "-o", "back.txt")
    assert Path("back.txt").read_bytes().count(b"\r\n") == 2
    expected = [[slow.n[i], slow.z[i], slow.weight(i)] for i in range(12)]
    np.testing.assert_allclose(np.loadtxt("back.txt").T, expected)


def test_wrong_settings_are_refused(cli, halfway):
    assert "more than one update apart" in cli("import", "java.txt", "-o", "m", status=2).err
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3 4\n", "2 lines"),
        ("1 2\n3\n0 0", "line 2: 1 numbers"),
        ("1 -2\n3 4\n0 0", "line 1, column 2"),
        ("1 2\nNaN 4\n0 0", "line 2, column 1"),
    ],
)
def test_bad_files(cli, text, message):
    assert message in cli("import", write("t", text), "-o", "m", status=1).err
    assert not Path("m").exists()


def test_other_models_are_not_cut_down_to_three_lines(cli):
    cli("train", write("a.csv", "click,c1\n1,0.5\n"), "--numeric=c1", "-o", "m")
    assert "no intercept" in cli("export", "m", "--as=three-line", "-o", "t", status=2).err
