"""What happens to model files when a later release adds a setting or a field."""

import contextlib
import dataclasses
import inspect
from pathlib import Path

import pytest

import trenches
from trenches.keys import feature_keys
from trenches.settings import Settings, declared, values
from trenches.state.file import manifest, model_file, stored_history, stored_schema
from trenches.state.file.fields import Field, Record
from trenches.state.state import State

STORED = sorted(Path(__file__).with_name("stored").rglob("*.model"))


@dataclasses.dataclass(frozen=True)
class LaterSettings(Settings):
    later: bool = declared._setting(declared.LEARNER, False, values.switch, "a new setting")


@contextlib.contextmanager
def later_release():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(declared.DECLARED, "later", dataclasses.fields(LaterSettings)[-1])
        patch.setattr(manifest, "Settings", LaterSettings)
        yield


def saved(settings_class, **given):
    return model_file.save(State.new(settings_class.new(given)), Path("m"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_a_new_setting_has_its_default_in_an_old_model(path):
    with later_release():
        assert model_file.load(path)[0].settings.later is False


@pytest.mark.parametrize(("shared", "own"), [(True, True), (False, True), (True, False)])
def test_a_new_setting_in_use_is_kept_and_asks_older_releases_to_upgrade(shared, own):
    digest = saved(Settings, variants={"a": {}, "b": {}})
    with later_release():
        assert saved(LaterSettings, later=shared, variants={"a": {}, "b": {"later": own}}) != digest
        variants = model_file.load(Path("m"))[0].settings.of_variants
    assert [each.later for each in variants.values()] == [shared, own]
    with pytest.raises(trenches.ModelFileError, match=r"m: .*setting 'later'.*Upgrade Trenches"):
        trenches.load("m")


def test_a_new_value_of_a_setting_asks_for_an_upgrade():
    model_file.save(State.new(Settings(calibrate="later")), Path("m"))
    with pytest.raises(trenches.ModelFileError, match=r"calibrate .*'later'.*Upgrade Trenches"):
        trenches.load("m")


def test_a_new_field_asks_for_an_upgrade():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(stored_history.HISTORY.fields, "later", Field("rows"))
        saved(Settings)
    with pytest.raises(trenches.ModelFileError, match=r"field 'later'.*Upgrade Trenches"):
        trenches.load("m")


def test_other_keys_ask_for_an_upgrade():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feature_keys, "VERSION", 2)
        saved(Settings)
    with pytest.raises(trenches.ModelFileError, match=r"keys of version 2.*Upgrade Trenches"):
        trenches.load("m")


def test_a_setting_that_a_file_of_version_1_leaves_out_has_the_default_of_that_time():
    state, stored = model_file.load(Path(__file__).with_name("stored") / "training-1.model")
    assert "prior" not in stored["settings"] and not state.settings.prior


def test_every_attribute_of_a_stored_class_has_a_stored_name():
    records = [
        each
        for each in (vars(manifest) | vars(stored_history) | vars(stored_schema)).values()
        if isinstance(each, Record)
    ]
    assert records
    for record in records:
        stored = {field.attribute for field in record.fields.values()}
        assert stored == set(inspect.signature(record.cls).parameters)
