"""Where the real data lies. Tests that need it skip when it is absent."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
JOBS = SHARED / "jobs"

needs_real_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")
