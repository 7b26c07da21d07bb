"""One line an event, on standard error."""

import logging
import sys

import structlog


def configure_logs(level: int = logging.INFO) -> None:
    # asyncua logs a traceback for every link fault, which the service already reports in plain words.
    logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(
                key_order=["timestamp", "level", "event"], bool_as_flag=False
            ),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
