"""What the manual shows has a line in `stored/surface.txt`, and must go on existing."""

import argparse
import dataclasses
import inspect
from pathlib import Path

import trenches
import trenches.sklearn
from trenches.cli.parser import build_parser
from trenches.jobs.calibrating import Calibrated, ClickRatios
from trenches.jobs.summary import Validation, VariantSummary
from trenches.settings.declared import DECLARED

PROMISED = Path(__file__).parent / "stored" / "surface.txt"
RESULTS = [trenches.Summary, VariantSummary, Validation, Calibrated, ClickRatios]


def parameters(name, function):
    yield f"{name}()"
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self":
            how = (
                f"at {place}" if each.kind == each.POSITIONAL_OR_KEYWORD else each.kind.description
            )
            yield f"{name}({each.name}) {how}"


def python_names():
    for module in trenches, trenches.sklearn:
        yield from (f"{module.__name__}.{name}" for name in module.__all__)
    for error in trenches.DataError, trenches.ModelFileError, trenches.SettingsError:
        yield from (f"{error.__name__} is a {base.__name__}" for base in error.__mro__[1:3])
    yield from parameters("load", trenches.load)
    for cls in trenches.Model, trenches.sklearn.FTRLClassifier:
        yield from parameters(cls.__name__, cls)
    for cls in trenches.Model, trenches.sklearn.FTRLClassifier, *RESULTS:
        fields = [each.name for each in dataclasses.fields(cls)] if cls in RESULTS else []
        for name in {*vars(cls), *fields}:
            member = vars(cls).get(name)
            if inspect.isfunction(member) and not name.startswith("_"):
                yield from parameters(f"{cls.__name__}.{name}", member)
            elif name in fields or isinstance(member, property):
                yield from [f"{cls.__name__}.{name}"] * (not name.startswith("_"))


def flags(parser):
    positions = 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags(command)
        elif not action.option_strings:
            positions += 1
            yield f"{parser.prog} {action.metavar} at {positions}"
        for flag in set(action.option_strings) - {"-h", "--help"}:
            yield f"{parser.prog} {flag}"
            yield from (f"{parser.prog} {flag} {choice}" for choice in action.choices or ())


def routes(document):
    def fields(name, schema):
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for field, inner in schema.get("properties", {}).items():
            yield f"{name} {field}"
            yield from fields(f"{name} {field}", inner.get("items", inner))

    for path, methods in document["paths"].items():
        for method, route in methods.items():
            parts = {"takes": route.get("requestBody", {})}
            parts |= {f"answers {status}": part for status, part in route["responses"].items()}
            for how, part in parts.items():
                name = f"{method.upper()} {path} {how}"
                yield from [name] * bool(part)
                for content in part.get("content", {}).values():
                    yield from fields(name, content["schema"])


def test_what_was_promised_is_offered(serve):
    server = serve(PROMISED.with_name("serving-1.model"))
    offered = {
        *python_names(),
        *(f"setting {name}" for name in DECLARED),
        *flags(build_parser()),
        *routes(server.client.get("/openapi.json").json()),
    }
    promised = set(PROMISED.read_text().splitlines())
    assert sorted(promised - offered) == [], "These promises are broken."
