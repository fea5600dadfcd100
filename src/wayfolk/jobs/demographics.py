"""The job of the `demographics` flow."""

from typing import Literal

from wayfolk.jobs.apps import AppsJob


class DemographicsJob(AppsJob):
    """Sex, age or other attributes, where many people are labelled."""

    flow: Literal["demographics"] = "demographics"
    """The flow that this job is for."""
