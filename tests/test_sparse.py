"""Vowpal Wabbit text, libsvm and libffm."""

import itertools

import numpy as np
import pytest
import reference
from helpers import learned, may_warn, read_probabilities, read_rows, weights_of, write
from hypothesis import given
from hypothesis import strategies as st
from requirements import peer
from sklearn.datasets import load_svmlight_file

import trenches

FTRL = (
    "--ftrl --ftrl_alpha 0.1 --ftrl_beta 0.1 --l1 1 --l2 1 --loss_function logistic "
    "--link logistic -b 24 --quiet"
)


def values_in(line, form="vw", **settings):
    """The features of one clicked row, by name: the first step shows each one's value."""
    tiny_step = {
        "prior": False,
        "alpha": 1e6,
        "beta": 1e12,
        "l2": 0,
        "intercept": False,
        "format": form,
    }
    weights = learned(write("a.txt", line), **tiny_step, **settings)
    return {name: pytest.approx(weight * 2e6) for name, weight in weights.items()}


def by_vowpal_wabbit(lines, options=""):
    vw, predicted = peer("vowpalwabbit").Workspace(f"{FTRL} {options}"), []
    for line in lines:
        example = vw.parse(line)
        vw.learn(example)
        predicted.append(example.get_simplelabel_prediction())
        vw.finish_example(example)
    return predicted


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("1 | a b:2.5 c:0 d:-1e-2", {"a": 1, "b": 2.5, "d": -0.01}),
        ("1 |user:2 age:3 x colour:red", {"user^age": 6, "user^x": 2, "user^colour:red": 1}),
        ("1 |a x|b x |a x y\r\n", {"a^x": 2, "b^x": 1, "a^y": 1}),
        ("1 |a :3 :0 :5 |b :7", {"a^0": 3, "a^2": 5, "b^0": 7}),
        ("1 | 7 007 A a #x 1.0 1", dict.fromkeys(["7", "007", "A", "a", "#x", "1.0", "1"], 1)),
        ("\ufeff\n  \n1\t'my\t|\tcafe\u0301\t x:1 x:-1  ", {"café": 1}),
        ("1 2 |:3 x", {"x": 6}),
    ],
)
@may_warn("row is a click")
def test_vowpal_wabbit_grammar(line, expected):
    assert values_in(line) == expected


@may_warn("row is a click")
def test_libsvm_and_libffm_grammar():
    line = "# made by hand\n+1 qid:3 0:2 18446744073709551615:1 7:0 # 9:1\n"
    assert values_in(line, "libsvm") == {"0": 2, "18446744073709551615": 1}
    assert values_in("1 0:5:2 1:5:3", "libffm", cross="0:1") == {"0^5": 2, "1^5": 3, "0^5 & 1^5": 6}


@may_warn("row is a click")
def test_namespaces_go_by_their_full_name():
    line = "1 |user a b |url c |ad d | e"
    pairs = {
        frozenset(name.split(" & ")) for name in values_in(line, cross="user:user") if "&" in name
    }
    assert pairs == {frozenset(p) for p in itertools.product(["user^a", "user^b"], repeat=2)}
    assert set(values_in(line, ignore="u*", cross="url:(default)")) == {"ad^d", "e", "e & url^c"}
    with pytest.raises(trenches.SettingsError, match=r"the namespace 'u'.*full name"):
        values_in(line, cross="u:ad")


@may_warn("row is a click")
def test_a_pattern_matches_a_namespace_that_comes_late():
    lines = "1 |keep a\n" * 70_000 + "1 |keep a |id_9 b\n"
    assert set(learned(write("a.vw", lines), ignore="id_*", format="vw", prior=False)) == {
        "(intercept)",
        "keep^a",
    }


words = st.text("ab7é#=^'", min_size=1, max_size=20)


@given(st.lists(st.tuples(words, words, st.sampled_from([None, 0, 2, 0.25])), max_size=40))
@may_warn("row is a click")
def test_any_line_gives_the_features_that_were_written(features):
    expected = {}
    for space, name, value in features:
        expected[space, name] = expected.get((space, name), 0) + (1 if value is None else value)
    line = "".join(f" |{s} {n}" + f":{v}" * (v is not None) for s, n, v in features)
    model = trenches.Model(alpha=1e6, beta=1e12, l1=0, l2=0, intercept=False, format="vw")
    model.learn(write("a.txt", "1" + line))
    found = [(w["name"], round(w["weight"] * 2e6, 6)) for w in model.weights().to_pylist()]
    assert sorted(found) == sorted((f"{s}^{n}", v) for (s, n), v in expected.items() if v)


@pytest.mark.long
@given(st.lists(st.tuples(words, st.sampled_from([" ", " ", " ", "  ", "\t"])), max_size=40))
@may_warn("is read as features", "row is a click", "touches its bar")
def test_a_run_of_bare_words_is_the_same_as_words_of_value_one(run):
    def line(value):
        features = "".join(f"{word}{value}{blank}" for word, blank in run)
        return f"1 |s:2 {features}|t {features}"

    # Written both ways, a feature gets one weight only if it has one key.
    models = [trenches.Model(l1=0, format="vw") for _ in range(2)]
    for model, value in zip(models, ["", ":1"], strict=True):
        model.learn(write("a.txt", f"{line(value)}\n{line(':1')}\n"))
    assert models[0].weights().equals(models[1].weights())


@pytest.mark.parametrize(
    ("form", "line", "message"),
    [
        ("vw", "1| a", "no label.*is a tag"),
        ("vw", "2 | a", "column 1, '2' is not a label"),
        ("vw", "1 -1 | a", "column 3, '-1' is not an importance"),
        ("vw", "1 a b", "'a' is not an importance"),
        ("vw", "1 1 1 1 | a", "column 7"),
        ("vw", "1 | é:1.2.3", "column 5, 'é:1.2.3' does not give a number"),
        *(("vw", f"1 | a:{v}", "not give a number") for v in ["", "nan", "-inf", "1e39", "1,5"]),
        ("vw", "1 |a:x b", "not give a number"),
        ("vw", "1 |a:1e20 b:1e20", "beyond the limit"),
        ("vw", "1 | a:1:c", "not of the form"),
        ("libsvm", "1 3:1 4", "column 7, '4' is not of the form index:value"),
        ("libsvm", "1 3:x", "not give a number"),
        ("libsvm", "3:1 4:1", "no label"),
        ("libffm", "1 3:1", "field:index:value"),
    ],
)
def test_bad_lines(cli, form, line, message):
    write("a.txt", f"1\n\n{line}\n0\n")
    with pytest.raises(trenches.DataError, match=f"a.txt, line 3: .*{message}"):
        trenches.Model().learn("a.txt", format=form)
    summary = cli("train", "a.txt", "--format", form, "--skip-bad-rows", "--json").json
    assert (summary["rows"], summary["skipped_rows"]) == (2, 1)


def test_tags_bases_and_rows_without_labels(cli):
    cli("train", write("a.vw", "1 | a\n" * 30), "--format=vw", "--no-prior", "-o", "m")
    lines = "1 first| a\n'second | a\n| a\n-1 1 -2 third| a\n"
    cli("predict", "m", write("b.vw", lines), "--format=vw", "--keep=tag", "-o", "p.csv")
    assert [row["tag"] for row in read_rows("p.csv")] == ["first", "second", "", "third"]
    log_odds = sum(weights_of("m").values())
    expected = [reference.sigmoid(log_odds + base) for base in (0, 0, 0, -2)]
    np.testing.assert_allclose(read_probabilities("p.csv"), expected)
    model = trenches.load("m")
    assert [model.predict_one({"": a}) for a in ("a", ["a"], {"a": 1})] == pytest.approx(
        expected[:3]
    )
    assert (
        "nothing in common"
        in cli("predict", "m", write("a.csv", "a\n1\n"), "--format=csv", status=1).err
    )


def test_agrees_with_vowpal_wabbit_on_its_whole_grammar(cli):
    random, lines = np.random.default_rng(0), []
    for _ in range(2000):
        u, a, x = random.integers(5), random.integers(5), random.normal()
        label = 1 if random.random() < 0.2 + 0.5 * (u == a) else -1
        head = f"{label} {random.choice([0.5, 1, 2])} {random.choice([0, -0.5])} t{u}"
        lines.append(f"{head}|user:0.5 u{u} age:{x:.3f} |ad a{a} size:s{a % 2} |n :{x:.2f} :1")
    cli(
        "train",
        write("a.vw", "\n".join(lines)),
        "--format=vw",
        "--cross=user:ad",
        "--no-prior",
        "--predictions=p.csv",
    )
    np.testing.assert_allclose(
        read_probabilities("p.csv"), by_vowpal_wabbit(lines, "-q ua"), atol=1e-6
    )


@pytest.mark.parametrize("name", ["0001.dat", "rcv1_small.dat"])
def test_agrees_with_vowpal_wabbit_on_its_files(cli, real, name):
    path = real / "vowpal-wabbit" / name
    cli("train", path, "--format=vw", "--no-prior", "--predictions=p.csv")
    lines = ["-1" + line[1:] if line[0] == "0" else line for line in path.read_text().splitlines()]
    np.testing.assert_allclose(read_probabilities("p.csv"), by_vowpal_wabbit(lines), atol=1e-6)


@pytest.mark.parametrize(
    ("train", "test", "loss"),
    [
        ("ipinyou/train.libsvm", "ipinyou/test.libsvm", 0.0542),
        ("libsvm/a9a", "libsvm/a9a.t", 0.3337),
    ],
)
@may_warn("is missing in|have shifted too")
def test_real_libsvm_files(cli, real, train, test, loss):
    summary = cli("train", real / train, "--format=libsvm", "--no-prior", "--json", "-o", "m").json
    assert summary["variants"]["default"]["log_loss"] == pytest.approx(loss, abs=1e-4)
    text = (real / test).read_text(encoding="utf-8-sig")
    lines = [line.split() for line in text.splitlines()]
    ordered = [[y, *sorted(x, key=lambda word: int(word.split(":")[0]))] for y, *x in lines]
    matrix, _ = load_svmlight_file(write("t", "\n".join(map(" ".join, ordered))), zero_based=True)
    model = trenches.load("m")
    np.testing.assert_allclose(model.predict(real / test, format="libsvm"), model.predict(matrix))
