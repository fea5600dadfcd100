import numpy as np
import pandas as pd
import pytest

import wayfolk


@pytest.fixture(scope="module")
def job():
    columns = {"person_id": "Customer", "label": "Left"}
    return {
        "flow": "outbound",
        "name": "churn",
        "effort": "quick",
        "inputs": {"people": {"columns": columns}},
    }


@pytest.fixture(scope="module")
def customers():
    """400 customers, of whom the first is a child."""
    rng = np.random.default_rng(0)
    months = rng.integers(1, 60, 400)
    return pd.DataFrame(
        {
            "Customer": 73_100_000_001 + 977 * np.arange(400),
            "Plan": rng.choice(["Gold", "Basic"], 400),
            "Bill": rng.uniform(9, 90, 400).round(2),
            "Months": months,
            "Age": [12, *rng.integers(18, 80, 399)],
            "Left": rng.random(400) * 60 > months,
        }
    )


@pytest.fixture(scope="module")
def trained(job, customers, workspace):
    """A run on the first 300."""
    return wayfolk.run(job, inputs={"people": customers[:300]})
