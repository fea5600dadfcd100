import gc

import pytest

from wayfolk.garbage import pause_collection


def test_collection_resumes_after_a_failure_and_not_within_another_pause():
    with pytest.raises(KeyError), pause_collection():
        with pause_collection():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
