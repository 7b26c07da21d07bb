"""The writable nodes through which any OPC UA client injects faults."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from math import inf
from typing import Any, NamedTuple

from asyncua import ua

from granusense.errors import UserError
from granusense.simulator.faults import Faults
from granusense.simulator.nodes import Nodes
from granusense.simulator.tags import TAGS


class _Switch(NamedTuple):
    read: Callable[[], bool | float]
    write: Callable[[Any], None]
    unit: str = ""


class FaultNodes:
    def __init__(self, nodes: Nodes, faults: Faults) -> None:
        self._nodes, self._faults = nodes, faults
        self._switches = _switches(faults)

    async def add(self) -> None:
        for name, switch in self._switches.items():
            kind = ua.VariantType.Boolean if isinstance(switch.read(), bool) else ua.VariantType.Float
            await self._nodes.add(f"Faults.{name}", switch.read(), kind, unit=switch.unit, writable=True)
            self._nodes.on_write(f"Faults.{name}", switch.write)

    async def show(self, time: datetime) -> None:
        """Bring the nodes in line with faults that were set from Python or have run out."""
        running = {"LostLink": self._faults.link_lost, "BlankBatchId": self._faults.batch_id_blank}
        for name, switch in self._switches.items():
            if not running.get(name) and self._nodes.read(f"Faults.{name}") != switch.read():
                await self._nodes.publish(f"Faults.{name}", switch.read(), time)


def _switches(faults: Faults) -> dict[str, _Switch]:
    def flag(attribute: str) -> _Switch:
        return _Switch(partial(getattr, faults, attribute), partial(setattr, faults, attribute))

    def lose_link(seconds: float) -> None:
        if seconds == inf:
            raise UserError("No client could restore a link that is lost for ever.")
        faults.lose_link(seconds)

    def of_sensor(tag: str) -> dict[str, _Switch]:
        def set_dead(dead: bool) -> None:
            (faults.kill_sensor if dead else faults.revive_sensor)(tag)

        bias = partial(faults.bias_sensor, tag)
        return {
            f"Bias.{tag}": _Switch(lambda: float(faults.biases.get(tag, 0)), bias, TAGS[tag]),
            f"Dead.{tag}": _Switch(lambda: tag in faults.dead_sensors, set_dead),
            f"Stuck.{tag}": _Switch(lambda: tag in faults.stuck_sensors, partial(faults.stick_sensor, tag)),
            f"Forced.{tag}": _Switch(lambda: tag in faults.forced_sensors, partial(faults.force_sensor, tag)),
        }

    return {
        "FouledProbe": flag("fouled_probe"),
        "CakedProbe": flag("caked_probe"),
        "LowAirflow": flag("low_airflow"),
        "Paused": flag("paused"),
        "FrozenTags": _Switch(lambda: faults.tags_frozen, faults.freeze_tags),
        "Film": _Switch(lambda: float(faults.film_growth), faults.grow_film),
        "Late": _Switch(lambda: float(faults.delay), faults.delay_tags, "s"),
        "LostLink": _Switch(lambda: 0.0, lose_link, "s"),
        "BlankBatchId": _Switch(lambda: 0.0, faults.blank_batch_id, "s"),
        **{name: switch for tag in TAGS for name, switch in of_sensor(tag).items()},
    }
