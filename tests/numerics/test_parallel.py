import os
import socket

import pytest
from threadpoolctl import threadpool_info

import psychoval as pv
from psychoval.numerics.parallel import run_replicates


def test_draws_depend_on_the_seed_and_the_key_alone():
    def draws(keys, seed=1, jobs=1):
        return dict(run_replicates(lambda key, rng: rng.random(), keys, seed, jobs))

    assert draws(range(6)) == draws(reversed(range(6)), jobs=2)
    assert len({*draws(range(6)).values(), *draws(range(6), seed=2).values()}) == 12


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_task_has_one_blas_thread(jobs):
    def threads(key, rng):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    assert [found for _, found in run_replicates(threads, range(2), 0, jobs)] == [{1}, {1}]


def test_no_jobs_is_refused():
    with pytest.raises(pv.PlanError, match="1 or more"):
        run_replicates(print, range(2), 0, jobs=0)


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(pv.PsychovalError, match="worker process died"):
        list(run_replicates(lambda key, rng: os._exit(1), range(2), 0, jobs=2))


def test_an_address_with_no_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    monkeypatch.setattr("psychoval.numerics.cluster.CONNECTION_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(pv.PlanError, match=f"No Dask scheduler answers at '{address}'"):
            list(run_replicates(print, range(2), 0, scheduler=address))
