"""Which models a learner's state folder goes on from."""

import contextlib
import errno
import os
import signal
from pathlib import Path

import pytest
from helpers import ADS, write
from servers import until

import trenches
from trenches.errors import SettingsError
from trenches.notices import Notices
from trenches.serve.online.folder import StateFolder
from trenches.serve.online.log import Log


def opened(model, state="s"):
    Path(state).mkdir(exist_ok=True)
    folder = StateFolder(Path(state))
    with contextlib.closing(Log(folder.log, [0], 0, 10)) as log:
        return folder.load(Path(model), log, Notices())[0].history


@pytest.mark.long
@pytest.mark.parametrize("auto", [False, True])
def test_a_state_goes_on_only_from_its_own_models(serve, cli, ads, auto):
    for name, settings, rows in ("m", {}, 2000), ("later", {}, 2001), ("other", {"seed": 1}, 2000):
        model = trenches.Model(**ADS, auto=auto, **settings)
        model.learn(ads[:rows])
        model.save(name)
        model.export(f"{name}-serving")
    server = serve("m", "--learn", "--state=s", "--wait=0", "--publish=published")
    server.show("a", "b", country="FR")
    server.drained()
    assert server.stop() == 0
    before = Path("s/checkpoint.model").read_bytes()
    for name in "later", "other", "later-serving", "other-serving":
        with pytest.raises(SettingsError, match=r"give a new --state.*give s/checkpoint.model"):
            opened(name)
    assert Path("s/checkpoint.model").read_bytes() == before
    for name in "m", "m-serving", "published", "s/checkpoint.model":
        assert opened(name).served[0] == 2
    assert opened("later", "new").rows == 2001
    if not auto:
        assert "new --state" in cli("serve", "other", "--learn", "--state=s", status=2).err
        assert serve("s/checkpoint.model", "--learn", "--state=s").status()["rows_learned"] == 2


def test_the_learner_starts_again_after_its_first_model_was_replaced(serve, ads):
    model = trenches.Model(**ADS)
    model.learn(ads[:500])
    model.save("m")
    server = serve("m", "--learn", "--state=s", "--wait=0")
    model.learn(ads[500:1000])
    model.save("m")
    os.kill(server.status()["learner_pid"], signal.SIGKILL)
    until(lambda: server.status()["learner_restarts"])
    until(lambda: server.status()["learner_pid"] or server.status()["learner_restarts"] > 1)
    assert server.show("a")["accepted"] == 1


def test_without_locks_a_state_is_refused_and_a_model_is_still_updated(cli, ads, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    cli("train", write("a.csv", ads[:100]), "-o", "m")
    cli("train", write("b.csv", ads[100:200]), "--resume=m")
    said = cli("serve", "m", "--learn", "--state=ours", "--port=0", status=1).err
    assert "ours: its file system has no locks" in said and "local disk" in said
