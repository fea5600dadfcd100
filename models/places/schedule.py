"""The training schedule of both next-place networks: a fixed number of steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch


def shuffled_batches(count: int, size: int, steps: int, seed: int) -> Iterator[np.ndarray]:
    """Yield `steps` batches of row numbers, shuffled afresh each time that the rows run out."""
    rng, size = np.random.default_rng(seed), min(size, count)
    rounds = [rng.permutation(count) for _ in range(steps * size // count + 1)]
    yield from np.concatenate(rounds)[: steps * size].reshape(steps, size)


def one_cycle(network: torch.nn.Module, rate: float, decay: float, steps: int) -> dict[str, Any]:
    """AdamW with a rate that warms up and then falls to nothing, as Lightning takes it."""
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, total_steps=max(steps, 20), pct_start=0.1
    )
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": rates, "interval": "step"}}
