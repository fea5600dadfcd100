"""Going between the joint class's probabilities and those of its targets."""

import numpy as np

from wayfolk.models.apps.labels import Prediction

SCALING_PASSES = 8


def split_joint(joint: np.ndarray, sizes: dict[str, int]) -> Prediction:
    """Each target's probabilities, as the margins of the joint ones."""
    table = joint.reshape(len(joint), *sizes.values())
    return {
        name: np.einsum(table, range(table.ndim), [0, axis]) for axis, name in enumerate(sizes, 1)
    }


def couple(margins: list[np.ndarray], association: np.ndarray) -> np.ndarray:
    """For each person, the joint table with their margins and the odds ratios of `association`.

    This is iterative proportional fitting. With an association of all ones it is the product.
    """
    table = np.repeat(association[..., None], len(margins[0]), axis=-1)
    axes = range(association.ndim)
    for _ in range(SCALING_PASSES):
        for axis, margin in enumerate(margins):
            others = tuple(other for other in axes if other != axis)
            wanted = np.expand_dims(margin.T.clip(1e-12), others)
            table *= wanted / table.sum(axis=others, keepdims=True)
    return table.reshape(association.size, -1).T


def fit_association(margins: list[np.ndarray], joint_codes: np.ndarray) -> np.ndarray:
    """How much more often classes occur together than the people's `margins` would have them."""
    association = np.ones([margin.shape[1] for margin in margins])
    observed = np.bincount(joint_codes, minlength=association.size)
    # Ten people a cell pull towards independence, so that noise is not taken for association.
    for _ in range(3 if len(joint_codes) else 0):
        expected = couple(margins, association).sum(axis=0) + 10 * association.ravel()
        association *= ((observed + 10) / expected).reshape(association.shape)
    return association
