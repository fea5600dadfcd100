"""The job of the `cotraining` flow."""

from typing import Literal

from pydantic import NonNegativeInt

from wayfolk.jobs.apps import AppsJob


class CotrainingJob(AppsJob):
    """Attributes from app use, where few people are labelled."""

    further_output = {"run": ("to_label.csv",)}

    flow: Literal["cotraining"] = "cotraining"
    """The flow that this job is for."""
    people_to_label: NonNegativeInt = 200
    """How many unlabelled people to list in to_label.csv."""
