"""What a user may say about a table, and what the names of its columns say."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

UNITS = "s|secs?|seconds|ms|[uµμ]s|ns|ps|fs|min|minutes|h|hr|hours|d|days|yr|years"
NUMBERED = "(?: ?(?:id|no|nr|num|number|idx|index|name))?"
# Matched against a name in lower case, without its unit.
ROLES = {
    "date": "dates?|date ?time|time ?stamp|datum|fecha|(mess|observation) dat(e|um)|time period|yyyymm.*|year ?month",
    "time": "times?|zeit|temps|tiempo|tempo|tijd|valid time|elapsed( time)?",
    "year": "years?|yr|yyyy|yy|jahr|ann[eé]e|a[ñn]o|anno|jaar|dec(imal)? ?(year|date)|year ?frac(tion)?|decimal",
    "quarter": "quarter|qtr|quartal",
    "month": "months?|mon|mo|mn|mm|monat|mois|mes|mese|seas|season",
    "week": "week|wk|woche",
    "day of year": "doy|day ?of ?year|yday|jday|julian day|days?",
    "day": "days?|dy|dd|da|tag|jour|d[ií]a",
    "hour": "hours?|hr|hh|stunde|heure|hora",
    "minute": "minutes?|min|mi|mm|mn",
    "second": "seconds?|secs?|ss",
    "count": "t|week|step|time ?step|samples?|frame|scan|x value|m?jd",
    "index": "index|obs|record|rownames|unnamed: 0|",
    "id": "id|#|no|nr|row",
    "run": f"(trajectory|trials?|run|member|reali[sz]ation|ensemble|epoch|session|replicate|sweep|episode){NUMBERED}",
    "subject": f"(subjects?|subj|sub|participant|patient|person|individual|animal){NUMBERED}",
    "variable": f"(variable|series|indicator|channel|parameter|sensor){NUMBERED}",
    "value": "(obs )?(value|wert|valeur|valor)",
    "attribute": r"(\w+ ){0,2}(units?|uom|flags?|status)( \w+){0,2}",
}


class Reading(NamedTuple):
    """The keywords of `read`, where None leaves the choice to the table; and how a message names a row."""

    columns: list[str] | None = None
    time: str | bool | None = None
    trajectory: str | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    separator: str | None = None
    header: int | bool | None = None
    missing: list[float] | None = None
    sheet: str | None = None
    encoding: str | None = None
    file: str | None = None  # its name, less the extension; None for data in memory
    place: Callable[[int], str] = lambda row: f"row {row + 1}"

    def remedy(self, keyword: str, in_memory: str) -> str:
        """Only `read` has keywords, so the caller of `Series` is told another way."""
        return in_memory if self.file is None else f"give {keyword}"


IN_MEMORY = Reading()


def has_role(label: object, *roles: str) -> bool:
    return not _roles(str(label)).isdisjoint(roles)


def names_time(label: object) -> bool:
    return has_role(label, "date", "time", "year") or name_and_unit(label)[0] == "month"


def name_and_unit(label: object) -> tuple[str, str]:
    text = str(label).strip()
    match = re.fullmatch(rf"(?i)(.+?)(?:[_ ]*[(\[]([^)\]]*)[)\]]|[_ /]+({UNITS}|utc))", text)
    name, unit = (match[1], match[2] or match[3] or "") if match else (text, "")
    return re.sub(r"[\s_./-]+", " ", name.lower()).strip(), unit if re.fullmatch(UNITS, unit) else ""


@functools.lru_cache(8192)
def _roles(label: str) -> frozenset[str]:
    name = "temperature" if label == "T" else name_and_unit(label)[0]
    return frozenset(role for role, names in ROLES.items() if re.fullmatch(names, name))
