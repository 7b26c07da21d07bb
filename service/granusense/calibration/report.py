"""The calibration report, as one HTML file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from granusense.calibration.calibrate import Calibration
from granusense.calibration.summary import summarise


def render_report(calibration: Calibration) -> str:
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return pages.get_template("report.html").render(model=calibration.model, figures=summarise(calibration))
