"""Erasures of format 1, which hold nothing but the pseudonym that release 0.1.0 gave each id.

That release spelt some ids wrongly, and the list may have been written otherwise than today's
input. So each id is spelt the old way in all the forms in which it could have been listed.
"""

from collections.abc import Iterator
from functools import reduce

import polars as pl

from wayfolk.storage.retention import Spelling
from wayfolk.tasks.desensitize.ids import Ids, mend_ids
from wayfolk.tasks.desensitize.phones import drop_country_code, spell_phone_numbers
from wayfolk.tasks.desensitize.pseudonyms import pseudonymise


def list_old_pseudonyms(ids: Ids, spellings: list[Spelling]) -> Iterator[pl.Series]:
    """Each series has, for each id, a pseudonym under which it may have been erased, or null."""
    is_exact = any(case_sensitive for _, case_sensitive in spellings) and ids.case_sensitive
    joined = reduce(lambda left, right: left + "-" + right, map(mend_ids, ids.written))
    forms = [joined, joined + "'", ids.shown, ids.spelt, *ids.list_name_spellings()]
    is_one_column = len(ids.written) == 1
    forms += _list_phone_forms(ids.spelt) if is_one_column else []
    forms += [] if is_exact else [form.str.to_lowercase() for form in forms]
    for region in {region for region, _ in spellings if region and is_one_column}:
        forms += [form for one in forms for form in _spell_old_phones(one, region)]
    seen: list[pl.Series] = []
    for form in forms:
        if form.count() and not any(form.equals(other) for other in seen):
            seen.append(form)
            yield pseudonymise(form)


def _list_phone_forms(spelt: pl.Series) -> list[pl.Series]:
    """A long number with and without its plus, its country's code and its leading zero."""
    digits = pl.first().str.replace_all(r"[ ()./-]", "").str.extract(r"^\+?0*([0-9]{8,})$")
    national = drop_country_code(digits)
    forms = [digits, "+" + digits, "00" + digits, "0" + digits, national, "0" + national]
    return [spelt.to_frame().select(form).to_series() for form in forms]


def _spell_old_phones(form: pl.Series, region: str) -> list[pl.Series]:
    """Today's spelling, which is the old one wherever that was right; and the old faults."""
    import phonenumbers

    code = phonenumbers.country_code_for_region(region)
    is_phone = form.str.contains(r"^[+(]*\d[\d ()./-]*$")
    digits = pl.select(
        pl.when(is_phone).then(form.str.replace_all(r"\(0\)|[^\d+]", ""))
    ).to_series()
    return [
        spell_phone_numbers(form, region),
        digits.str.replace(rf"^(\+|00){code}", ""),  # held invalid, and still stripped
        f"+{code}" + digits.str.extract(r"^0?(\d+)$"),  # read as national, country's code and all
        "+" + digits.str.extract(r"^00(\d+)$"),  # read as dialled abroad
    ]
