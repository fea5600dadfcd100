import os

import numpy as np
import pytest

from wayfolk.models.families import grouping
from wayfolk.models.parallel import in_own_process


@pytest.mark.parametrize("method", ["infomap", "leiden"])
def test_a_large_network_is_divided_in_another_process_into_the_same_families(method, monkeypatch):
    triangles = np.array([[0, 1], [1, 2], [0, 2], [3, 4], [4, 5], [3, 5], [2, 3]])
    network = triangles, 6, np.array([0.9] * 6 + [0.5]), method, 0.5
    here, workers = grouping.group_people(*network), []

    def note_worker(divide, *call):
        worker, found = in_own_process(lambda: (os.getpid(), divide(*call)))
        workers.append(worker)
        return found

    monkeypatch.setattr(grouping, "MANY_LINKS", 5)
    monkeypatch.setattr(grouping, "in_own_process", note_worker)
    assert grouping.group_people(*network).tolist() == here.tolist()
    assert len(set(here[:3])) == len(set(here[3:])) == 1 and here[0] != here[3]
    assert len(workers) == 1 and workers != [os.getpid()]
