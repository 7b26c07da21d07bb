"""What a data file cannot always say about itself."""

from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator

from granusense.files.settings import Section, suggestion


def _time_zone(name: str) -> str:
    if name not in (zones := available_timezones()):
        raise ValueError(f'there is no time zone "{name}"; {suggestion(name, sorted(zones))}')
    return name


TimeZone = Annotated[str, AfterValidator(_time_zone)]


class FileOptions(Section):
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    time_zone: TimeZone | None = None  # of times that name none
    repeated_hour: Literal["first", "second", "in-order"] | None = None  # when clocks go back
    clock_offset: float = 0.0  # seconds by which the file's clock is ahead
