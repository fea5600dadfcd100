import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import joblib
import pytest

from wayfolk.cores import holding_core
from wayfolk.models.parallel import in_threads, over_folds, streamed


@pytest.mark.parametrize("cores", [1, 3])
def test_tasks_and_the_folds_inside_them_never_outnumber_the_cores(cores, monkeypatch):
    monkeypatch.setenv("WAYFOLK_WORKERS", str(cores))
    at_work, most = set(), []

    def work(number):
        at_work.add(threading.get_ident())
        time.sleep(0.01)
        most.append(len(at_work))
        at_work.remove(threading.get_ident())
        return number

    def task(_):
        with holding_core():
            folds = over_folds(in_threads, [(work, range(3))] * 2)
            return work(-1), folds, list(streamed(work, range(5)))

    with ThreadPoolExecutor(4) as tasks:
        results = list(tasks.map(task, range(4)))
    assert results == [(-1, [[0, 1, 2]] * 2, [0, 1, 2, 3, 4])] * 4
    assert max(most) == cores


def test_a_stream_is_read_no_further_ahead_than_the_cores(monkeypatch):
    monkeypatch.setenv("WAYFOLK_WORKERS", "2")
    endless = count()
    assert next(streamed(str, endless)) == "0"
    assert next(endless) == 2


def test_a_librarys_own_parallel_calls_stay_in_the_thread_that_holds_the_core():
    def stays(_):
        threads = joblib.Parallel()(joblib.delayed(threading.get_ident)() for _ in range(4))
        return set(threads) == {threading.get_ident()}

    with joblib.parallel_config("threading", n_jobs=2):
        assert not stays(None)
        assert in_threads(stays, range(2)) == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux binds a process to cores")
def test_the_cores_are_those_that_a_scheduler_gives(monkeypatch):
    monkeypatch.delenv("WAYFOLK_WORKERS", raising=False)
    core = min(os.sched_getaffinity(0))
    code = "from wayfolk.cores import available_cores; print(available_cores())"
    command = ["taskset", "-c", str(core), sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True) == "1\n"
