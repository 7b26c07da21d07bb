"""The lines' outputs, as Prometheus sees them."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from granusense.live.events import Output
from granusense.runtime.runner import LineRunner

_MEANINGS = {
    "value": "The published value; absent unless valid.",
    "lower": "The lower bound of the value's 95 % interval; absent unless valid.",
    "upper": "The upper bound of the value's 95 % interval; absent unless valid.",
    "model_info": "The model that gives the value; absent unless valid.",
    "status": "The status code; 1 is valid.",
    "fallback": "1 while a model other than the first gives the value.",
    "t2_ratio": "T² as a share of its limit.",
    "q_ratio": "Q as a share of its limit.",
    "input_check_ratio": "The worst input check as a share of its limit.",
}


class OutputMetrics(Collector):
    """Read at each scrape, so a value that is not valid has no series rather than an old one."""

    def __init__(self, runners: Mapping[str, LineRunner]) -> None:
        self._runners = runners

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(f"granusense_output_{name}", m) for name, m in _MEANINGS.items()}
        for line, runner in self._runners.items():
            for name, output in runner.state.outputs.items():
                for figure, number, labels in _figures(output):
                    if number is not None:
                        family = families[figure]
                        family.add_sample(family.name, {"line": line, "output": name} | labels, number)
        yield from families.values()


def _figures(output: Output) -> Iterator[tuple[str, float | None, dict[str, str]]]:
    p = output.prediction
    yield "status", p.status.code, {}
    yield "fallback", output.fallback, {}
    yield "t2_ratio", _share(p.t2, p.t2_limit), {}
    yield "q_ratio", _share(p.q, p.q_limit), {}
    yield "input_check_ratio", p.input_check, {}
    if p.value is not None:
        unit = {"unit": p.unit or ""}
        yield "value", p.value, unit
        yield "lower", p.lower, unit
        yield "upper", p.upper, unit
        yield "model_info", 1, {"model": p.model or "", "model_id": p.model_id or ""}


def _share(statistic: float | None, limit: float | None) -> float | None:
    return statistic / limit if statistic is not None and limit else None
