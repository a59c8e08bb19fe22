"""The forms in which a model is handed to other programs."""

from trenches.errors import SettingsError, missing_extra
from trenches.notices import Notices
from trenches.state.file import replacing, three_line
from trenches.state.state import State
from trenches.stores.locations import Location

FORMS = ("serving", "onnx", "weights", "three-line")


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
    form = form or "serving"
    if uncertain and form != "serving":
        raise SettingsError("Only a serving model can carry uncertainty.")
    if state.layer and calibrated and form in ("weights", "three-line"):
        notices.warn("Weights give the prediction before calibration. A serving model holds both.")
    if form == "weights" and state.engine.has_pairs(variant):
        notices.warn("Weights leave out the interactions. A serving model holds both.")
    if form == "serving":
        if path.suffix.lower() in (".csv", ".tsv", ".parquet"):
            raise SettingsError(
                f'A serving model is no table. For {path}, say --as weights, or form="weights".'
            )
        if path.suffix.lower() == ".onnx":
            notices.warn(f'{path} is a serving model. For ONNX, say --as onnx, or form="onnx".')
        replacing.check_replaceable(path, is_serving=True)
        replacing.save(
            state.for_serving(variant, uncertain, calibrated, with_names=True), path, notices
        )
    elif form == "onnx":
        with missing_extra("onnx"):
            from trenches.jobs.onnx.export import write

        write(state.for_serving(variant, calibrated=calibrated, with_names=True), path)
    elif form == "weights":
        from trenches.output.tables import write_table

        write_table(state.weights(variant), path)
    elif form == "three-line":
        three_line.write(state, path, variant)
    else:
        raise SettingsError(f"A model is exported as one of {', '.join(FORMS)}, not {form!r}.")
