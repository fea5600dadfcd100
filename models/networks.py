"""Training a Lightning module quietly, and keeping its weights as plain arrays."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np
import pytorch_lightning as lightning
import torch

# torch's generator and thread count belong to the process, so networks take turns.
_TORCH = RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Build and train networks inside this block to get the same weights on any number of cores."""
    with _TORCH, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def fit_network(network: lightning.LightningModule, batches: Iterable[Any]) -> None:
    """Train on each batch once, on a GPU when there is one, and leave no log or banner behind."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    # Not in `catch_warnings`, which another thread's block of the same kind would undo.
    warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
    accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    trainer = lightning.Trainer(accelerator=accelerator, devices=1, max_epochs=1, barebones=True)
    trainer.fit(network, batches)


def read_weights(network: torch.nn.Module) -> dict[str, np.ndarray]:
    """Copy a network's weights into arrays, which a stored model can hold."""
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def write_weights(network: torch.nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Put the arrays of `read_weights` back into a network."""
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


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
