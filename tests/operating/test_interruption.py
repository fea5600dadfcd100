"""A run that is interrupted or cancelled leaves no model version and no unfinished step."""

import logging
import signal
from contextlib import suppress

import pytest
import pytorch_lightning as lightning
import torch
import toy_flow
from daily_job import day, make_job
from prefect import get_client
from prefect.context import FlowRunContext
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelling
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from wayfolk.errors import WayfolkError
from wayfolk.storage.history import list_runs
from wayfolk.storage.versions import Versions

STOPS = (KeyboardInterrupt, TerminationSignal)


@pytest.fixture
def job(tmp_path):
    """Prefect passes SIGTERM on to the handler before its own, which must not end the tests."""
    handlers = {signal.SIGTERM: lambda *_: None, signal.SIGINT: signal.default_int_handler}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    yield make_job(tmp_path, [day(1)])
    for number, handler in before.items():
        signal.signal(number, handler)


def in_scikit_learn(number):
    class Network(MLPClassifier):
        def _backprop(self, *_):
            signal.raise_signal(number)

    with pytest.warns(UserWarning, match="interrupted"):
        Network().partial_fit([[0], [1]], [0, 1], classes=[0, 1])


def in_lightning(number):
    class Network(lightning.LightningModule):
        def training_step(self, batch):
            signal.raise_signal(number)

        def configure_optimizers(self):
            return torch.optim.SGD([torch.zeros(1, requires_grad=True)])

    lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True).fit(Network(), [0])


def in_a_library_that_drops_every_exception(number):
    with suppress(BaseException):
        signal.raise_signal(number)


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (in_scikit_learn, signal.SIGINT),
        (in_lightning, signal.SIGINT),
        (in_lightning, signal.SIGTERM),
        (in_a_library_that_drops_every_exception, signal.SIGTERM),
    ],
)
def test_a_signal_during_training_is_not_swallowed(job, fresh_workspace, send, number):
    def fit(*arguments):
        send(number)
        return LogisticRegression().fit(*arguments[1:])

    with pytest.MonkeyPatch.context() as patch, pytest.raises(STOPS):
        patch.setattr(toy_flow, "LogisticRegression", type("Stopped", (), {"fit": fit}))
        toy_flow.toy(job, day(1))
    assert not list(fresh_workspace.glob("derived/fit_model-*"))
    assert Versions("toy").all() == []
    assert toy_flow.toy(job, day(1)).model_version == "v1"


@pytest.fixture
def at_stage(monkeypatch, caplog):
    def arrange(stage, act):
        handler = logging.Handler()
        handler.emit = lambda record: record.msg == stage and act()
        caplog.set_level(logging.INFO, "wayfolk.progress")
        monkeypatch.setattr(logging.getLogger("wayfolk.progress"), "handlers", [handler])

    return arrange


@pytest.mark.parametrize("stage", ["store model", "publish", "show results"])
def test_ctrl_c_after_training_leaves_no_version(job, at_stage, stage):
    toy_flow.toy(job, day(1))
    at_stage(stage, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        toy_flow.toy(job, day(1), promote=True)
    assert (Versions("toy").all(), Versions("toy").promoted()) == (["v1"], "v1")


def test_a_run_that_is_cancelled_in_the_ui_stops_without_any_signal(job, at_stage):
    def cancel():
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(FlowRunContext.get().flow_run.id, Cancelling())

    at_stage("fit model", cancel)
    with pytest.raises(WayfolkError, match="cancelled"):
        toy_flow.toy(job, day(1))
    assert Versions("toy").all() == list_runs() == []


def test_a_version_stays_if_the_run_fails_once_its_output_is_written(job, at_stage):
    at_stage("show results", lambda: 1 / 0)
    with pytest.raises(WayfolkError, match="ZeroDivisionError"):
        toy_flow.toy(job, day(1))
    assert Versions("toy").promoted() == list_runs()[0].record["model_version"] == "v1"
