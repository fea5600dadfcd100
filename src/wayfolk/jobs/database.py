"""PostgreSQL as an input and as a place for scores."""

import re

from pydantic import Field, field_validator

from wayfolk.jobs.settings import Settings

# Prefect's API checks this too, so that a password typed into the UI is never stored.
_WITHOUT_PASSWORD = r"^postgres(ql)?://(?!.*password=)([^:@/]*@)?[^@]*$"


class Database(Settings):
    """A PostgreSQL database."""

    url: str = Field(json_schema_extra={"pattern": _WITHOUT_PASSWORD})
    """Such as postgresql://user@host:5432/crm. The password comes from PGPASSWORD or ~/.pgpass."""

    @field_validator("url")
    @classmethod
    def _take_no_password(cls, url: str) -> str:
        if not re.match(_WITHOUT_PASSWORD, url):
            raise ValueError(
                "write postgresql://user@host:5432/database, with no password in it. "
                "Put the password in the environment, as PGPASSWORD."
            )
        return url


class Query(Database):
    """Rows from PostgreSQL, in place of a file."""

    query: str = Field(min_length=1)
    """A SELECT statement. It may hold `{date}`, as in WHERE day <= '{date}'."""


class ScoreTable(Database):
    """A PostgreSQL table that takes the scores of the model in use."""

    table: str = Field(pattern=r"^[^.]+(\.[^.]+)?$")
    """Such as scores or crm.scores. It is made if absent; a run replaces the rows of its date."""
    reveal: bool = False
    """Write real ids into the table, and not pseudonyms."""
