"""Guessing which of our columns an export has, and so which input it is."""

import re
from dataclasses import dataclass, field

from wayfolk.drafting.exports import Export, Sampled
from wayfolk.tasks.ingest.times import COUNTS

_NUMBER = r" ?(id|no|nr|num|number|key|code|uid|uuid)"
# From the surest header of a person's id to the least sure.
_PERSON = [
    r"^person id$",
    rf"^(person|customer|cust|client|user|subscriber|member|passenger|pax|participant){_NUMBER}$",
    r"^(msisdn|imsi|msno|caller|calling( party| number)?|a party( no)?)$|手机号|用户|客户",
    rf"(customer|user|subscriber|household|account|contract|device|visitor|guest){_NUMBER}$",
    rf"^(id|uid|user|customer|subscriber|person|household|(phone|mobile)({_NUMBER})?)$",
]
_HEADERS = {
    "end": r"\b(end|ended|close|closed|stop|finish|until)\b",
    "peer": r"^(peer|callee|called( party| number)?|(other|b) party( no)?|counterpart)$|对方",
    "direction": r"direction|call type",
    "kind": r"^(kind|type|service|(call|record|event|interaction|usage) type)$",
    "duration_s": r"^(dur|duration|secs|seconds)\b",
    "host": r"\b(url|host|hostname|domain|server name|page location)$",
    "bytes": r"\b(bytes|volume|traffic)\b",
    "app_id": r"^(apps?|packages?|bundle|application)( (id|ids|name|list|package( name)?))?$",
    "launches": r"^(launches|opens|launch count|times opened)$",
    "cell_id": r"^(cell|ci|eci|cgi|ecgi|cid|tower|site)( ?id)?$",
    "lac": r"^(lac|tac|area)$",
    "lon": r"^(lon|lng|long|longitude|经度)$",
    "lat": r"^(lat|latitude|纬度)$",
    "place_id": r"^(place|venue|location|poi)( ?id)?$",
    "category": r"^(category|genre|event( name| type)?|(app|venue|poi) category)$",
    "value": r"^(value|fee|amount|charge)$",
    "booking_id": rf"^(pnr|rloc|record locator|(booking|reservation)({_NUMBER}| ref(erence)?)?)$",
    "trip_id": rf"^(trip|flight|train)({_NUMBER})?$",
    "status": r"\bstatus$",
    "distance_km": r"^(distance|km|miles)\b",
    "seat": rf"^seat({_NUMBER})?$",
    "checkin_no": r"^(check ?in|cki|boarding) (no|seq|number|sequence)$",
    "family_id": rf"^(family|household)({_NUMBER})?$",
    "person_a": r"^(person a|a|source|from|(person|node|id) ?1)$",
    "person_b": r"^(person b|b|target|to|(person|node|id) ?2)$",
    "pattern": r"^pattern$",
    "number": r"^number$",
    "sex": r"^(sex|gender|性别)$",
    "age": r"^(age|年龄)$",
    "birth_date": r"birth|\bdob\b|\bborn\b",
}
_TIME = r"time|date|stamp|\b(ts|day|dt|month|period|start|at|on)$|时间|日期"
_LABEL = [
    r"^(label|target|y|class|outcome)$",
    r"churn|exited|attrit|cancel+ed|lapsed|convert|response|responded|purchased|travel+ed|流失",
]
MOST_CLASSES = 3  # a yes, a no and perhaps an unknown
# Each input, with the columns that tell it, and those it may have besides. The first to fit counts.
INPUTS = [
    ("bookings", "person_id booking_id", "time trip_id status distance_km seat checkin_no"),
    ("calls", "person_id time peer", "direction kind duration_s cell_id"),
    ("web", "person_id time host", "app_id bytes duration_s cell_id"),
    ("usage", "person_id time app_id", "end duration_s launches kind"),
    ("visits", "person_id time place_id", "end lon lat category"),
    ("signalling", "person_id time cell_id", "lon lat"),
    ("signalling", "person_id time lon lat", ""),
    ("installs", "person_id app_id", ""),
    ("labels", "person_a person_b label", ""),
    ("labels", "person_id family_id", ""),
    ("ties", "person_a person_b", ""),
    ("cells", "cell_id lon lat", ""),
    ("pois", "lon lat category", ""),
    ("key_cells", "cell_id category", ""),
    ("apps", "app_id category", ""),
    ("host_keys", "pattern category", ""),
    ("service_numbers", "number category", ""),
]
Mapping = dict[str, list[Sampled]]


@dataclass
class Guess:
    """What an export seems to be. Its `role` is an input, or `log` or `table` for any other."""

    export: Export
    role: str | None
    found: Mapping  # our columns, whether its role takes them or not
    doubts: list[str] = field(default_factory=list)

    @property
    def rows_a_person(self) -> float:
        person = self.found["person_id"][0]
        return person.cells.count() / max(len(person.values), 1)


def guess_role(export: Export) -> Guess:
    found = _find_columns(export)
    guess = Guess(export, None, found)
    if re.search(r"^(true|truth|answers?|solution)\b", export.name):
        guess.doubts.append("Its name says that it holds the answers, so it is left out.")
    elif re.search(r"opt ?(ed )?outs?|do not|\bdnc\b|suppress|unsubscrib", export.name):
        guess.role = "opt_out"
    elif role := _match_input(export, found):
        guess.role = role
    elif "person_id" in found and "time" in found and guess.rows_a_person > 1:
        guess.role = "log"
    elif "person_id" in found or "label" in found:
        guess.role = "table"
    else:
        guess.doubts.append("No column seems to say whom its rows are about, so it is left out.")
    return guess


def list_taken(role: str) -> list[str]:
    """The columns that one of `INPUTS` takes; none for any other role."""
    forms = [f"{telling} {besides}" for name, telling, besides in INPUTS if name == role]
    return list(dict.fromkeys(" ".join(forms).split()))


def _match_input(export: Export, found: Mapping) -> str | None:
    for role, telling, _ in INPUTS:
        known = sum(len(found.get(ours, [])) for ours in list_taken(role))
        # A wide table of people may have a column of any name.
        is_narrow = role in ("ties", "cells", "apps") or len(export.columns) <= 2 * known + 2
        if (
            found.keys() >= set(telling.split())
            and is_narrow
            and ("person_id" in telling) == ("person_id" in found)
        ):
            return role
    return None


def _find_columns(export: Export) -> Mapping:
    ids = (export.find(pattern) for pattern in _PERSON)
    person = next((one for one in ids if one and len(one.values) > 1), None)
    found = {
        ours: [one] for ours, pattern in _HEADERS.items() if (one := export.find(pattern, person))
    }
    if person := person or _find_unnamed_id(export):
        found["person_id"] = [person]
    if "cell_id" in found:
        found["cell_id"] = found.pop("lac", []) + found["cell_id"]
    if "end" in found and not found["end"][0].time_formats:
        del found["end"]
    if time := _find_time(
        export, [*found.get("end", []), *found.get("birth_date", []), *found.get("person_id", [])]
    ):
        found["time"] = time
    for pattern in _LABEL:
        for one in export.columns:
            if one.is_named(pattern) and 1 < len(one.values) <= MOST_CLASSES:
                found.setdefault("label", [one])
    return found


def _find_unnamed_id(export: Export) -> Sampled | None:
    """With no header, the first column that is no time and has many values."""
    unnamed = (one for one in export.columns if isinstance(one.header, int))
    return next((one for one in unnamed if len(one.values) > 1 and not _is_time(one)), None)


def _is_time(column: Sampled) -> bool:
    """A number is a time only under a time's header."""
    is_number = column.holds(r"^[\d.]+$") and not column.holds(r"^\d+\.\d+\.\d+$")
    is_likely = not is_number or column.is_named(_TIME) or column.holds(r"^20\d{12}$")
    return bool(len(column.values) and is_likely and column.time_formats)


def _find_time(export: Export, taken: list[Sampled]) -> list[Sampled]:
    free = [one for one in export.columns if not any(one is other for other in taken)]
    times = [
        one for one in free if _is_time(one) and one.cells.null_count() < 0.05 * len(one.cells)
    ]
    times.sort(key=lambda one: (not one.is_named(_TIME), one.time_formats[0] in COUNTS))
    clocks = [
        one for one in free if one.is_named("time|clock|^\\d+$") and one.holds(r"^\d\d?:\d\d")
    ]
    return times[:1] + (
        clocks[:1]
        if times and not times[0].holds(":") and times[0].time_formats[0] not in COUNTS
        else []
    )
