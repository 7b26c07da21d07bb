import threading

from granusense.live.line import Line
from granusense.runtime import runner


def stoppable_lines(monkeypatch):
    """Lines work in their threads, and are stuck there while the returned event is cleared."""
    moving, evaluate = threading.Event(), Line._evaluate
    moving.set()
    monkeypatch.setattr(runner, "STALL_SECONDS", 1)
    monkeypatch.setattr(Line, "heavy", True)
    monkeypatch.setattr(Line, "_evaluate", lambda *arguments: moving.wait(30) and evaluate(*arguments))
    return moving
