"""What a newcomer is told: short help, keywords in Python, and a note only once."""

import json
import re
import shlex

import pyarrow as pa
import pytest
from conftest import simulated
from helpers import write

import trenches
from trenches.cli.parser import build_parser, parse
from trenches.model.keywords import with_keywords

COMMANDS = build_parser()._subparsers._group_actions[0].choices


def printed(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        parse(arguments)
    return capsys.readouterr().out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_a_screen_and_help_all_has_every_flag(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    short, whole = printed(capsys, name, "--help"), printed(capsys, name, "--help-all")
    flags = [flag for each in COMMANDS[name]._actions for flag in each.option_strings]
    assert all(flag in whole for flag in flags)
    if name not in ("signals", "warm"):
        assert len(short.splitlines()) <= 26 and "--help-all" in short
        example = shlex.split(short.rpartition("Example: trenches ")[2])
        assert parse(example).module.rstrip("_") == name


@pytest.mark.parametrize(
    ("said", "respelled"),
    [
        ("If so, say --ignore 'a'.", "If so, say ignore='a'."),
        ("Say --label 'a' --impressions 'b'.", "Say label='a', impressions='b'."),
        ("Give --allow leak.", "Give allow='leak'."),
        ("Say --no-header --delimiter pipe.", "Say header=False, delimiter='pipe'."),
        ("Say --amend --ignore 'a'.", "Say trenches.load(path, amend=True, ignore='a')."),
        (
            "Leave it out with --ignore, or say --relearn.",
            "Leave it out with `ignore`, or say relearn=True.",
        ),
        ("For a full log, say --negative-rate 1.", "For a full log, say negative_rate=1."),
        (
            "The model's cell 'a --auto' isn't in a--auto.csv",
            "The model's cell 'a --auto' isn't in a--auto.csv",
        ),
        ("Use trenches join --stages and --stage.", "Use trenches join --stages and `stage`."),
    ],
)
def test_flags_become_keywords(said, respelled):
    assert with_keywords(said) == respelled


def test_advice_in_python_works_as_it_is_spelled():
    log = simulated("ads", 20_000)
    log = log.append_column("cost", pa.compute.add(log["click"].cast("float64"), 0.25))
    with pytest.raises(trenches.DataError) as stopped:
        trenches.Model().learn(log)
    assert "--" not in str(stopped.value) + stopped.value.reason
    advice = re.search(r"ignore='\w+'", str(stopped.value))[0]
    summary = eval(f"trenches.Model({advice})").learn(log)
    assert summary.columns["cost"] == "ignored"
    assert summary.notes and "--" not in " ".join(summary.notes + summary.warnings)


def test_a_note_is_not_repeated_at_each_resume(cli):
    for day in range(3):
        rows = "".join(f"{(n + day) % 3 // 2},a{n % 7},{day}{n}\n" for n in range(200))
        write(f"{day}.csv", f"Campaign report\n\nclick,ad,{'new' if day == 2 else 'old'}\n{rows}")
    first = cli("train", "0.csv", "-o=m", "--calibrate=power", "--ignore=old").err
    assert "header is on line 3" in first and "calibration follows" in first
    second = cli("train", "1.csv", "--resume=m").err
    assert "header is" not in second and "calibration follows" not in second
    assert "not in the model" in cli("train", "2.csv", "--resume=m").err


def test_json_has_the_result_of_the_gate(cli):
    write("a.csv", simulated("ads", 30_000))
    write("b.csv", simulated("ads", 30_000, seed=1))
    cli("train", "a.csv", "-o=good")
    cli("train", "a.csv", "-o=bad", "--l1=1000")
    for model, other, status in ("good", "bad", 0), ("bad", "good", 1):
        arguments = model, "b.csv", "--against", other, "--fail-if-worse", "--json"
        gate = json.loads(cli("evaluate", *arguments, status=status).out)["gate"]
        assert gate["passes"] == gate["checks"][0]["passes"] == (status == 0)
