"""LightGBM's trees as flat arrays, which score and explain many rows at once."""

import re
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

import lightgbm
import numpy as np
from sklearn.base import BaseEstimator, clone

from wayfolk.models.boosting import boosting_settings
from wayfolk.models.compiling import compiled, inlined

BLOCK_ROWS = 512
PATIENCE = 25

_READ: WeakKeyDictionary[lightgbm.Booster, list[tuple]] = WeakKeyDictionary()


@inlined
def take_step(
    values: np.ndarray, split: np.ndarray, amount: np.ndarray, nodes: np.ndarray, gains: np.ndarray
) -> None:
    node = split[0]
    move_left, move_right = np.int32(split[2] - node), np.int32(split[3] - node)
    threshold, to_left, to_right = amount[0], amount[1], amount[2]
    for row in range(len(nodes)):
        at, goes_right = nodes[row], values[row] > threshold
        gain = to_right if goes_right else to_left
        move = move_right if goes_right else move_left
        gains[row] += gain * np.float32(at == node)
        nodes[row] = np.int32(at + (move & -np.int32(at == node)))


@compiled
def walk_splits(
    columns: np.ndarray, splits: np.ndarray, amounts: np.ndarray, totals: np.ndarray
) -> None:
    """Add each split's change of log odds to `totals`, in its feature's row or in the only one.

    A split's children come after it, so one pass in order takes every row to its leaf. A block of
    rows meets each split together and without a branch, which the processor does eight at a time.
    """
    width, rows = columns.shape
    lanes = max(min(BLOCK_ROWS, rows), 1)
    # Each column twice: with its gaps below every threshold, and with them above.
    block = np.zeros((2, width, lanes), dtype=np.float32)
    sums = np.zeros((len(totals), lanes), dtype=np.float32)
    nodes = np.zeros(lanes, dtype=np.int32)
    for start in range(0, rows, BLOCK_ROWS):
        size = min(BLOCK_ROWS, rows - start)
        for feature in range(width):
            for row in range(size):
                value = block[0, feature, row] = columns[feature, start + row]
                block[1, feature, row] = np.inf if np.isnan(value) else value
        for split in range(len(splits)):
            if splits[split, 0] == 0:
                nodes.fill(0)
            feature = splits[split, 1]
            gains = sums[min(feature, len(totals) - 1)]
            take_step(block[splits[split, 4], feature], splits[split], amounts[split], nodes, gains)
        for feature in range(len(totals)):
            for row in range(size):
                totals[feature, start + row] = sums[feature, row]
        sums.fill(0)


def read_trees(text: str) -> tuple[np.ndarray, np.ndarray, float]:
    """Turn LightGBM's model text into `walk_splits`' two tables and the starting log odds."""

    def field(name: str, dtype: Any = np.int64) -> np.ndarray:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype=dtype)

    leaves = field("num_leaves")
    first_leaf, first_node = leaves.cumsum() - leaves, (leaves - 1).cumsum() - (leaves - 1)
    tree = np.repeat(np.arange(len(leaves)), leaves - 1)
    inner = field("internal_value", np.float64)
    values = np.concatenate([inner, field("leaf_value", np.float64)])

    def value_of(child: np.ndarray) -> np.ndarray:
        leaf = len(inner) + first_leaf[tree] + ~child
        return values[np.where(child < 0, leaf, first_node[tree] + child)]

    exact, kind = field("threshold", np.float64), field("decision_type")
    threshold = exact.clip(-3e38, 3e38).astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, -np.inf), threshold)
    # Bit 3 says that training saw gaps, and bit 1 that they go left. Otherwise a gap is a zero.
    gaps_go_right = np.where(kind & 8, (kind & 2) == 0, exact < 0)
    left, right = field("left_child"), field("right_child")
    node = np.arange(len(tree)) - first_node[tree]
    splits = np.column_stack([node, field("split_feature"), left, right, gaps_go_right])
    amounts = np.column_stack([threshold, value_of(left) - inner, value_of(right) - inner])
    start = values[np.where(leaves > 1, first_node, len(inner) + first_leaf)].sum()
    return splits.astype(np.int32), amounts.astype(np.float32), float(start)


@dataclass(eq=False, repr=False)
class BoostedTrees(BaseEstimator):
    """Gradient-boosted trees, grown by LightGBM with `settings` for at most `rounds` rounds.

    With `uses_ratios`, a stack gives them the ratios that it derives as well as the plain columns.
    """

    settings: dict[str, Any] | None = None
    rounds: int = 100
    seed: int = 0
    uses_ratios: bool = True

    def fit(
        self,
        matrix: np.ndarray,
        labels: np.ndarray,
        held_out: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Self:
        """Grow the trees. With `held_out` rows, stop once their loss (`losses_`) stops falling."""
        settings = boosting_settings(self.seed, objective="binary", **(self.settings or {}))
        rows = lightgbm.Dataset(matrix, labels, params=settings)
        booster = lightgbm.Booster(settings, rows)
        if held_out:
            booster.add_valid(rows.create_valid(*held_out, params=settings), "held out")
        self.losses_: list[float] = []
        for _ in range(self.rounds):
            booster.update()
            if held_out:
                self.losses_.append(float(booster.eval_valid()[0][2]))
                if len(self.losses_) - np.argmin(self.losses_) > PATIENCE:
                    break
        self.splits_, self.amounts_, self.start_ = read_trees(booster.model_to_string())
        return self

    def with_settings(self, **settings: Any) -> Self:
        """An unfitted copy, with these of LightGBM's settings changed."""
        return clone(self).set_params(settings=(self.settings or {}) | settings)

    def keep_rounds(self, rounds: int) -> None:
        """Drop the trees after the first `rounds`. Their roots' tiny constants stay."""
        is_kept = (self.splits_[:, 0] == 0).cumsum() <= rounds
        self.splits_, self.amounts_ = self.splits_[is_kept], self.amounts_[is_kept]
        self.losses_ = []

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        return _add_up(matrix, self.splits_, self.amounts_, self.start_)

    def explain(self, matrix: np.ndarray) -> np.ndarray:
        """Credit each step on a row's paths to the column that was split (Saabas' method)."""
        return _walk(matrix, self.splits_, self.amounts_, matrix.shape[1]).T


def predict_raw(booster: lightgbm.Booster, matrix: np.ndarray) -> np.ndarray:
    """As its `predict` with `raw_score`, a column for each class, and many times as fast."""
    if booster not in _READ:
        trees, classes = (
            booster.model_to_string().split("\nTree=")[1:],
            booster.num_model_per_iteration(),
        )
        _READ[booster] = [read_trees("".join(trees[k::classes])) for k in range(classes)]
    matrix = np.asfortranarray(matrix, dtype=np.float32)
    return np.column_stack([_add_up(matrix, *tables) for tables in _READ[booster]])


def _add_up(
    matrix: np.ndarray, splits: np.ndarray, amounts: np.ndarray, start: float
) -> np.ndarray:
    return _walk(matrix, splits, amounts, 1)[0].astype(np.float64) + start


def _walk(matrix: np.ndarray, splits: np.ndarray, amounts: np.ndarray, outputs: int) -> np.ndarray:
    totals = np.empty((outputs, len(matrix)), dtype=np.float32)
    walk_splits(np.ascontiguousarray(matrix.T, dtype=np.float32), splits, amounts, totals)
    return totals


def cut_at_best_round(folds: list[BoostedTrees]) -> int:
    """Cut every fold's trees at the round that is best for all, so that none suits its own rows."""
    longest = max(len(trees.losses_) for trees in folds)
    curves = [np.pad(trees.losses_, (0, longest - len(trees.losses_)), "edge") for trees in folds]
    rounds = int(np.sum(curves, axis=0).argmin()) + 1
    for trees in folds:
        trees.keep_rounds(rounds)
    return rounds
