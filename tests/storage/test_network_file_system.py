"""What NFS is documented to do, played on a local disk."""

import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from daily_job import day, make_job
from toy_flow import toy

from wayfolk.errors import InputError
from wayfolk.storage.locking import alone, sharing
from wayfolk.storage.versions import Versions
from wayfolk.storage.writing import create_once, move


def send_twice(request):
    """The answer to the first is lost, and so the caller hears only how the second failed."""

    def sent(*arguments):
        request(*arguments)
        request(*arguments)

    return sent


def test_a_run_completes_though_every_rename_is_sent_twice(tmp_path, fresh_workspace, monkeypatch):
    job = make_job(tmp_path, [day(1)])
    monkeypatch.setattr(Path, "rename", send_twice(Path.rename))
    result = toy(job, day(1))
    assert result.scores.exists() and Versions(job.name).promoted() == "v1"


def test_a_rename_that_really_failed_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        move(tmp_path / "absent", tmp_path / "target")


def test_the_first_to_write_a_key_knows_it_though_the_link_is_sent_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", send_twice(os.link))
    assert [create_once(tmp_path / "key", text) for text in "ab"] == [True, False]
    assert (tmp_path / "key").read_text() == "a"


def test_a_mount_without_locks_is_refused(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(InputError, match="without `nolock`"), sharing():
        pass


def test_a_run_that_comes_later_waits_behind_an_erasure(fresh_workspace):
    order = []

    def enter(name, lock):
        with lock():
            order.append(name)

    def is_queued():
        with (fresh_workspace / ".queue.lock").open("a") as queue:
            try:
                fcntl.flock(queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True

    with ThreadPoolExecutor() as pool, sharing():
        pool.submit(enter, "erasure", alone)
        while not is_queued():
            time.sleep(0.01)
        later = pool.submit(enter, "run", sharing)
        with pytest.raises(TimeoutError):
            later.result(0.3)
    assert order == ["erasure", "run"]
