"""The features made from records: their names, what each measures, and the paper's fifty."""

from dataclasses import dataclass

import polars as pl

from wayfolk.sensitive import split_words

MAX_CATEGORIES = 20  # of one input that get features of their own
MEASURES = {
    "count": "number of {}",
    "days": "days with {}",
    "seconds": "seconds of {}",
    "recency": "recency of {} (0 to 1)",
    "trend": "{} in the last week, less the weekly mean before",
    "bytes": "bytes of {}",
    "value": "total value of {}",
    "peers": "distinct numbers in {}",
    "countries": "distinct countries in {}",
    "hosts": "distinct sites in {}",
    "places": "distinct places of {}",
    "categories": "distinct categories of {}",
}
USUAL = ("count", "days", "seconds", "recency", "trend")
_UNTIMED = ("count", "days", "recency", "trend")
# A topic is a kind of record. Each has its words, the paper's measures, and those that auto adds.
TOPICS: dict[str, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    "web_travel": ("visits to travel sites", USUAL, ("bytes", "hosts", "categories")),
    "web_all": ("visits to any site", (), ("count", "days", "trend", "bytes")),
    "stays_key": ("stays at key places", _UNTIMED, ("seconds", "categories")),
    "stays_all": ("stays anywhere", ("places",), ("count", "days", "trend")),
    "calls_service": ("calls with service numbers", USUAL, ("categories",)),
    "calls_domestic": ("domestic calls", ("count", "seconds"), ("days", "trend", "peers")),
    "calls_abroad": ("calls with numbers abroad", (*USUAL, "countries", "peers"), ()),
    "calls_out": ("outgoing calls", (), ("count", "seconds", "peers")),
    "calls_in": ("incoming calls", (), ("count", "seconds", "peers")),
    "calls_missed": ("missed calls", (), ("count",)),
    "calls_sms": ("text messages", (), ("count", "peers")),
    "events_all": ("events", ("count", "recency", "value"), ()),
}
# Topics that are also measured by category: their words, the paper's measures, and auto's.
BY_CATEGORY: dict[str, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    "web_travel": ("visits to {} sites", ("count", "recency"), USUAL),
    "stays_key": ("stays at {} places", ("count",), ("count", "seconds", "recency")),
    "calls_service": ("calls with {} numbers", ("count",), USUAL),
    # For `auto`, events have what any log has. A model of format 1 still needs the words.
    "events_all": ("{} events", (), ()),
}
PAPER_CATEGORIES = {
    "web_travel": ["visa", "flights", "hotels", "currency", "translation", "roaming"],
    "stays_key": ["airport", "entry_exit", "consulate"],
    "calls_service": ["airline", "consulate", "agency", "bank"],
}
_SPELLINGS = {
    "visas": "visa", "flight": "flights", "hotel": "hotels", "airports": "airport",
    "entry_exit_office": "entry_exit", "consulates": "consulate", "airlines": "airline",
    "agencies": "agency", "travel_agency": "agency", "banks": "bank",
}  # fmt: skip


@dataclass(frozen=True)
class Feature:
    """One measure of a topic's records, or of those in one category."""

    topic: str
    measure: str
    category: str | None = None

    @property
    def subject(self) -> str:
        return self.topic.partition("_")[0]

    @property
    def name(self) -> str:
        if self.category is None:
            return f"{self.topic}_{self.measure}"
        return f"{self.subject}_{self.measure}_{self.category}"

    @property
    def description(self) -> str:
        words = TOPICS[self.topic][0]
        if self.category is not None:
            words = BY_CATEGORY[self.topic][0].format(self.category.replace("_", " "))
        return MEASURES[self.measure].format(words)


def list_features(
    subjects: list[str], categories: dict[str, list[str]], method: str
) -> list[Feature]:
    """The features of these subjects (web, stays, calls, events). `categories` is by topic."""
    is_paper, features = method == "paper", []
    for topic, (_, published, added) in TOPICS.items():
        features += [Feature(topic, measure) for measure in published + (() if is_paper else added)]
        for category in (PAPER_CATEGORIES if is_paper else categories).get(topic, []):
            measures = BY_CATEGORY[topic][1 if is_paper else 2]
            features += [Feature(topic, measure, category) for measure in measures]
    return [feature for feature in features if feature.subject in subjects]


def tidy_category(written: pl.Expr) -> pl.Expr:
    """`Travel agency` and `agencies` become `agency`."""
    return split_words(written).str.replace_all(" ", "_").replace(_SPELLINGS)


def tidy_categories(rows: pl.DataFrame) -> pl.DataFrame:
    """Spell each `category` one way, and drop the rows that have none."""
    spellings = rows.select(pl.col("category").unique())
    renamed = rows.join(spellings.with_columns(tidy=tidy_category(pl.col("category"))), "category")
    return renamed.drop("category").rename({"tidy": "category"})
