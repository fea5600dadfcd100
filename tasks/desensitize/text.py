"""Free text, hosts and long numbers as they are stored: of use to a model, and to nobody else."""

from collections.abc import Callable

import polars as pl

from wayfolk.sensitive import split_words
from wayfolk.tasks.desensitize.pseudonyms import pseudonymise
from wayfolk.tasks.ingest import identifying
from wayfolk.tasks.ingest.words import empty_where, fold_text

HASHED = "#"  # what a hashed text starts with, so that none reads as a number
SIGNIFICANT_DIGITS = 5  # of a whole number that is long enough to be a phone's
_HASH_DIGITS = 16
_LABEL_DIGITS = 12
_IP_ADDRESS = r"^[\d.]+$|:"
_HOST = (
    r"^(?:[a-z][a-z0-9+.-]*://|//)?(?:[^/?#]*@)?(?:\*?\.)?"
    r"(\[[0-9a-f:.]+\]|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*$|[\w.*-]+)(?:[:/?#;].*)?$"
)
# Petrov and Petrova, Novak and Novakova, Pushkin and Pushkina, Kowalski and Kowalska.
_GENDERED = (
    r"(\w{2})(?:(?:[oe]v|[ое]в)[aа]?|(in|yn|ин|ын)[aа]"
    r"|(sk|ck|dzk|ск|цк)(?:aya|aia|a|i[iyj]?|yi?|ая|ии|ои))$"
)
_ESCAPES = {"%3a": ":", "%2f": "/", "%3f": "?", "%40": "@", "%23": "#", "%2e": ".", "%25": "%"}
_TITLES = (
    r"\b(mr|mrs|ms|miss|mstr|master|mx|dr|prof|rev|sir|lady|mme|mlle|chd|inf|jr|sr)\b\.?|先生|女士"
)


def empty_identifiers(texts: pl.Series) -> pl.Series:
    """Cut URLs down to their hosts, and empty what holds an e-mail address or a long number."""
    if (is_url := texts.str.contains(identifying.URL)).any():
        texts = extract_hosts(texts).zip_with(is_url, texts)
    return empty_where(texts, identifying.holds_identifier(texts))


def blur_numbers(numbers: pl.Series) -> pl.Series:
    """Round long whole numbers, so that an amount keeps its size and a phone loses its owner."""
    is_long = numbers.str.contains(identifying.LONG_NUMBER)
    if not is_long.any():
        return numbers
    rounded = (
        numbers.cast(pl.Float64, strict=False)
        .round_sig_figs(SIGNIFICANT_DIGITS)
        .round()
        .cast(pl.String)
    )
    is_date = numbers.str.contains(identifying.COMPACT_DATE)
    return rounded.str.strip_suffix(".0").zip_with(is_long & ~is_date, numbers)


def hash_text(texts: pl.Series) -> pl.Series:
    """A keyed hash that is the same for all spellings of a category."""
    return HASHED + pseudonymise(fold_text(texts), "value").str.head(_HASH_DIGITS)


def hash_categories(texts: pl.Series) -> pl.Series:
    """As `hash_text`, and `Top-up` is `top up`."""
    return hash_text(pl.select(split_words(pl.lit(texts))).to_series())


def hash_names(names: pl.Series) -> pl.Series:
    """A keyed hash that is the same whatever the title, the accents and the letter case."""
    return pseudonymise(_fold_names(names), "text")


def hash_surnames(surnames: pl.Series) -> pl.Series:
    """As `hash_names`, and a wife's Slavic surname is her husband's."""
    return pseudonymise(_fold_names(surnames).str.replace(_GENDERED, "${1}${2}${3}"), "text")


def extract_surnames(names: pl.Series) -> pl.Series:
    """The surname in `SMITH/JOHN MR`, `Smith, Mr. John`, `John Smith` or `王小明`."""
    name = pl.col("name")
    surname = pl.coalesce(
        name.str.extract(r"^([^,/]+?)\s*[,/]"),
        name.str.extract(r"^(欧阳|司马|上官|诸葛|\p{Han})"),
        name.str.extract(r"(\S+)$"),
    )
    return _fold_names(names).to_frame("name").select(surname).to_series()


def extract_hosts(urls: pl.Series) -> pl.Series:
    """The host of a URL, or of a request line, without its login, port and path."""
    urls = urls.str.to_lowercase()
    if urls.str.contains("[% ]").any():
        is_escaped = urls.str.contains(r"^[a-z]+%3a|^[^/]*$")
        urls = urls.str.replace_many(_ESCAPES).zip_with(is_escaped, urls)
        urls = urls.str.replace(r"^[a-z]{3,8} (\S+)(?: http/[\d.]+)?$", "${1}")
    return urls.str.extract(_HOST).str.strip_chars("[].")


def hash_hosts(hosts: pl.Series) -> pl.Series:
    """Hash each label by itself, so that a host can still be matched with a domain above it."""

    def hash_labels(distinct: pl.Series) -> pl.Series:
        host = pl.col("host")
        whole = pl.when(host.str.contains(_IP_ADDRESS)).then(pl.concat_list(host))
        labels = distinct.to_frame("host").select(
            whole.otherwise(host.str.split(".")).alias("host")
        )
        labels = labels.with_row_index().explode("host")
        hashed = _once_each(labels["host"], lambda one: pseudonymise(one, "host"))
        joined = labels.with_columns(host=hashed.str.head(_LABEL_DIGITS)).group_by("index")
        return joined.agg(host.str.join(".")).sort("index")["host"]

    return _once_each(hosts, hash_labels)


def _once_each(values: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = values.drop_nulls().unique()
    return values.replace_strict(distinct, change(distinct), default=None, return_dtype=pl.String)


def _fold_names(values: pl.Series) -> pl.Series:
    plain = values.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()
    untitled = plain.str.replace_all(_TITLES, " ").str.replace_all(r"\s+", " ").str.strip_chars()
    return untitled.replace("", None)
