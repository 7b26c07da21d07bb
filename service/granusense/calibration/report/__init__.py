"""The calibration report, as one HTML file that needs no network and no script."""

from granusense.calibration.report.page import render_report

__all__ = ["render_report"]
