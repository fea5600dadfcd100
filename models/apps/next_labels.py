"""Whether more labels would pay, and whose would help most."""

import numpy as np
from threadpoolctl import threadpool_limits

from wayfolk.models.apps.classifier import MODEL
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels, Prediction
from wayfolk.models.apps.linear import USUAL_SIGNAL, EmbeddingClassifier, list_designs, list_scales
from wayfolk.models.losses import log_losses
from wayfolk.models.parallel import in_threads

SHARES = (0.125, 0.25, 0.5, 1.0)


def trace_learning_curve(
    features: AppFeatures, labels: Labels, folds: list[np.ndarray], seed: int
) -> list[dict[str, object]]:
    """The linear model's held-out accuracy and log loss with growing shares of the labels."""
    rng, labelled = np.random.default_rng(seed), np.flatnonzero(labels.is_labelled)
    training = [rng.permutation(np.setdiff1d(labelled, fold)) for fold in folds]
    truth, points = labels[np.concatenate(folds)], []

    def predict(split: tuple[np.ndarray, np.ndarray]) -> Prediction:
        model = EmbeddingClassifier().fit(features[split[0]], labels[split[0]])
        return model.predict_parts(features[split[1]])[MODEL]

    for share in SHARES:
        kept = [rows[: max(round(share * len(rows)), 1)] for rows in training]
        with threadpool_limits(1):
            predictions = in_threads(predict, zip(kept, folds, strict=True))
        for target in labels.codes:
            rows, codes = truth.known(target)
            probabilities = np.vstack([prediction[target] for prediction in predictions])[rows]
            points.append(
                {
                    "target": target,
                    "labels": len(labels[kept[0]].known(target)[0]),
                    "accuracy": float((probabilities.argmax(axis=1) == codes).mean()),
                    "log loss": float(log_losses(codes, probabilities).mean()),
                }
            )
    return points


def choose_people_to_label(
    features: AppFeatures, is_labelled: np.ndarray, count: int
) -> np.ndarray:
    """Unlabelled rows, in the order that most lowers the linear model's variance over everyone.

    This is greedy A-optimal design. Each choice allows for the earlier ones, so the list does not
    fill with people who are alike.
    """
    design = list_designs(features)[0].astype(np.float64)
    design -= design.mean(axis=0)
    design *= list_scales(features, design.var(axis=0))[-2]
    everyone, known = design.T @ design, design[is_labelled]
    posterior = np.linalg.inv(known.T @ known + np.eye(design.shape[1]) / USUAL_SIGNAL)
    rows = np.flatnonzero(~is_labelled)
    pool = design[rows]
    # Labelling x lowers the total variance by xᵀ Σ XᵀX Σ x / (1 + xᵀ Σ x).
    gains = (pool @ (posterior @ everyone @ posterior) * pool).sum(axis=1)
    doubts = 1 + (pool @ posterior * pool).sum(axis=1)
    chosen = []
    for _ in range(min(count, len(rows))):
        best = (gains / doubts).argmax()
        step = posterior @ pool[best] / np.sqrt(doubts[best])
        along, across = (pool @ np.c_[step, posterior @ (everyone @ step)]).T
        gains += along * (along * (step @ everyone @ step) - 2 * across)
        doubts -= along**2
        posterior -= np.outer(step, step)
        gains[best] = -np.inf
        chosen.append(rows[best])
    return np.array(chosen, dtype=np.int64)
