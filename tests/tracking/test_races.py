"""Commands that run at once, or die. Threads stand for machines: they share nothing but the store."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import stages.results
from jdsr.errors import JdsrError
from jdsr.project.evaluations import evaluate_experiment
from jdsr.registry import lock, promotion
from jdsr.registry.lock import ModelLock
from jdsr.settings import Params
from jdsr.tracking.store import open_store, tracking_here
from tests.tracking.project import (
    BEST,
    BETTER,
    GOOD,
    NAME,
    add_version,
    champion,
    jdsr,
    leave_training,
    mlflow_client,
    registered,
)

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(autouse=True)
def short_polls(monkeypatch):
    monkeypatch.setattr(lock, "POLL_SECONDS", 0.1)


def test_of_two_promotions_the_better_ends_as_champion(monkeypatch):
    for amount in (GOOD, BEST):
        add_version(amount)
    judge = promotion._judge

    def slow_for_the_worse(store, model, version, experiment):
        verdict = judge(store, model, version, experiment)
        time.sleep(1.5 if version.number == 1 else 0.5)
        return verdict

    def promote(number):
        with suppress(SystemExit):
            jdsr("promote", NAME, number)

    monkeypatch.setattr(promotion, "_judge", slow_for_the_worse)
    with ThreadPoolExecutor() as pool:
        list(pool.map(promote, (1, 2)))
    assert champion() == 2 and len(registered().decisions()) == 2


def test_two_registrations_make_one_version_and_one_run():
    leave_training(GOOD)
    evaluate_experiment(Params(), NAME)
    client = mlflow_client()
    with ThreadPoolExecutor() as pool:
        list(pool.map(stages.results.run_register, [Params(), Params()], [NAME, NAME]))
    assert list(registered().versions) == [1]
    assert len(client.search_runs([each.experiment_id for each in client.search_experiments()])) == 1


class Killed(BaseException):
    pass


def test_a_promotion_killed_at_any_write_is_recorded_if_it_acted_and_blocks_nothing(monkeypatch):
    for amount in (GOOD, BETTER):
        add_version(amount)
    client, writes_left = mlflow_client(), 0
    monkeypatch.setattr(lock, "DEAD_SECONDS", 0.1)
    monkeypatch.setattr(lock, "RENEW_SECONDS", 600)

    def mortal(write):
        def call(*arguments):
            nonlocal writes_left
            if (writes_left := writes_left - 1) < 0:  # and a dead process cleans nothing up
                raise Killed
            return write(*arguments)

        return call

    writes = "set_registered_model_tag delete_registered_model_tag set_registered_model_alias set_model_version_tag"
    for allowed in range(8):
        client.set_registered_model_alias(NAME, "champion", "1")
        writes_left, before = allowed, len(registered().decisions())
        with monkeypatch.context() as dying, pytest.raises(Killed):
            for name in writes.split():
                dying.setattr(type(client), name, mortal(getattr(type(client), name)))
            jdsr("promote", NAME)
        assert champion() == 1 or len(registered().decisions()) == before + 1
        jdsr("promote", NAME)
        assert champion() == 2
        assert [(each.action, each.version) for each in registered().decisions()[before:]] == [("promoted", 2)]
    assert all(tag.startswith("jdsr.decision.") for tag in registered().tags)


def test_a_living_holder_keeps_the_lock_and_a_stalled_one_learns_that_it_lost_it(monkeypatch):
    monkeypatch.setattr(lock, "DEAD_SECONDS", 1.5)
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.05)

    def take():
        with ModelLock(store, NAME):
            pass

    with open_store(tracking_here()) as store, ThreadPoolExecutor() as pool:
        store.client.create_registered_model(NAME)
        with ModelLock(store, NAME) as held:
            waiter = pool.submit(take)
            time.sleep(2.5)
            held.renew()
            assert not waiter.done()
            held.released.set()  # no more renewals, as in a laptop that sleeps
            waiter.result(60)
            with pytest.raises(JdsrError, match="another command took over"):
                held.renew()
