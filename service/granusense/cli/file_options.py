"""Options for what a data file cannot always say about itself."""

from typing import Annotated, Literal

from typer import Option

PANEL = "About the files"

Sheet = Annotated[str | None, Option(help="Of a workbook.", rich_help_panel=PANEL)]
Encoding = Annotated[str | None, Option(help="Such as cp1252.", rich_help_panel=PANEL)]
Decimal = Annotated[Literal[".", ","] | None, Option(help="The decimal mark.", rich_help_panel=PANEL)]
Dates = Annotated[Literal["day-first", "month-first"] | None, Option(rich_help_panel=PANEL)]
TimeZone = Annotated[str | None, Option(help="Such as Europe/Berlin.", rich_help_panel=PANEL)]
RepeatedHour = Annotated[
    Literal["first", "second", "in-order"] | None, Option(help="When clocks go back.", rich_help_panel=PANEL)
]
