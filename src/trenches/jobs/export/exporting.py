"""The forms in which a model is handed to other programs."""

from trenches.errors import SettingsError, missing_extra
from trenches.notices import Notices
from trenches.output import contents
from trenches.output.formats import TABLES, check_name, named_format
from trenches.state.file import replacing, three_line
from trenches.state.state import State
from trenches.stores.locations import Location

FORMS = ("serving", "onnx", "weights", "three-line")
NO_NAMES = (
    "A serving model has its features' names only if it was exported with --names: use the model "
    "that it came from."
)


def form_of(path: Location, form: str | None) -> str:
    """Return the form that was asked for, or else the one that the file's name says."""
    if form is not None and form not in FORMS:
        raise SettingsError(f"A model is exported as one of {', '.join(FORMS)}, not {form!r}.")
    named = named_format(path)[0]
    is_table = named in TABLES or str(path) == "-"
    return form or ("weights" if is_table else "onnx" if named == "onnx" else "serving")


def export(
    state: State,
    path: Location,
    form: str | None,
    variant: int,
    notices: Notices,
    uncertain: bool = False,
    calibrated: bool = True,
    with_names: bool = False,
) -> None:
    form = form_of(path, form)
    if uncertain and form != "serving":
        raise SettingsError("Only a serving model can carry uncertainty.")
    if form == "serving":
        replacing.check_replaceable(path, is_serving=True)
        replacing.save(state.for_serving(variant, uncertain, calibrated, with_names), path, notices)
    elif form == "onnx":
        _write_onnx(state, path, variant, calibrated)
    else:
        _check_weights_suffice(state, variant, calibrated)
        if form == "weights":
            _write_weights(state, path, variant, notices)
        else:
            three_line.write(state, path, variant)


def _write_onnx(state: State, path: Location, variant: int, calibrated: bool) -> None:
    with missing_extra("onnx"):
        from trenches.jobs.export.onnx.export import write

    check_name(path, contents.ONNX, "onnx")
    replacing.check_is_no_training_model(path, contents.ONNX)
    contents.check_content(path, contents.ONNX, contents.MODEL)
    write(state.for_serving(variant, calibrated=calibrated, with_names=True), path)


def _write_weights(state: State, path: Location, variant: int, notices: Notices) -> None:
    from trenches.output.results import write_results

    weights = state.weights(variant)
    write_results(weights, path, notices)
    if state.is_serving and weights["name"].null_count:
        notices.warn(f"These weights are listed by key. {NO_NAMES}")


def _check_weights_suffice(state: State, variant: int, calibrated: bool) -> None:
    """Refuse a model whose weights alone would predict something else."""
    lacks, flags = [], []
    if state.layer and calibrated:
        lacks.append("calibration")
        flags.append("--uncalibrated")
    linear = [variant]
    if state.settings.stage:
        raise SettingsError(
            "Weights give the chance in one stage, and not in the whole wait. A serving model or "
            "ONNX holds all of the model."
        )
    engine = state.engine
    lacks += ["interactions"] * engine.has_pairs(variant) + ["trees"] * bool(
        engine.trees_of(variant)
    )
    if engine.has_pairs(variant) or engine.trees_of(variant):
        names = list(state.settings.of_variants)
        linear = [n for n in range(len(names)) if not state.settings_of(n).interactions]
        linear = [
            n
            for n in linear
            if not (engine.has_pairs(n) or engine.trees_of(n) or engine.is_retired(n))
        ]
        if linear:
            losses = state.history.losses
            flags.append(
                f"--variant {names[min(linear, key=lambda n: losses[n] if losses else 0)]}"
            )
    if lacks:
        simpler = (
            f" For a simpler model that they can hold, say {' '.join(flags)}." if linear else ""
        )
        raise SettingsError(
            f"Weights cannot hold this model's {' or '.join(lacks)}, so they would predict something "
            f"else. A serving model or ONNX holds all of it.{simpler}"
        )
