"""Routes of several steps: by beam search, or by the paper's sampling."""

import numpy as np
import polars as pl
import polars_hash

from wayfolk.models.places.histories import Histories, Questions
from wayfolk.models.places.lstm import PlaceLSTM
from wayfolk.models.places.rankings import NextPlaceModel, Ranking

BEAM = 3


def search_routes(
    model: NextPlaceModel, histories: Histories, questions: Questions, first: Ranking, steps: int
) -> Ranking:
    """Return the likeliest route that starts at the best place of `first`, a column a step.

    A step's probability is that of the whole route up to it. A route that runs out ends in -1.
    """
    places, chances = first.places[:, None, :1], first.probabilities[:, None, :1]
    question = np.arange(len(places))[:, None]
    for _ in range(1, steps):
        owner, beam = np.nonzero(places[:, :, -1] >= 0)
        asked = questions.take(owner)._replace(ahead=places[owner, beam])
        ranking = model.rank(histories, asked)
        onward = np.full((*places.shape[:2], BEAM), -1)
        joint = np.zeros(onward.shape)
        onward[owner, beam] = ranking.places[:, :BEAM]
        joint[owner, beam] = ranking.probabilities[:, :BEAM] * chances[owner, beam, -1:]
        flat = joint.reshape(len(places), places.shape[1] * BEAM)
        kept, branch = np.divmod(np.argsort(-flat, axis=1, kind="stable")[:, :BEAM], BEAM)
        places = np.dstack([places[question, kept], onward[question, kept, branch]])
        chances = np.dstack([chances[question, kept], joint[question, kept, branch]])
    return Ranking(places[:, 0], chances[:, 0])


def sample_routes(
    model: PlaceLSTM,
    histories: Histories,
    questions: Questions,
    steps: int,
    first: Ranking | None = None,
) -> Ranking:
    """Draw a place, append it and slide the window; with `first`, start at its best place.

    A draw depends on the seed, the person and the visit, and not on who else is being scored.
    """
    person = histories.person[questions.stop - 1]
    asked = pl.DataFrame(
        {
            "person": histories.people.gather(person),
            "visit": questions.stop - histories.offsets[person],
        }
    )
    drawn: list[Ranking] = []
    for step in range(steps):
        key = pl.format(f"{{}} {{}} {step} {model.seed}", "person", "visit")
        luck = asked.select(key=key).select(polars_hash.col("key").nchash.xxhash32() / 2**32)
        given = None if step else first
        drawn.append(given or model.draw(histories, questions, luck["key"].to_numpy()))
        questions = questions.after(drawn[-1].places[:, 0])
    chances = np.column_stack([step.probabilities[:, 0] for step in drawn]).cumprod(axis=1)
    return Ranking(np.where(chances > 0, questions.ahead, -1), chances)
