"""Seeded random link faults against a real process. `make chaos` runs it, in about five minutes."""

import os
import random

from tests.support.faults import FAULTS, SLOW_FAULTS, running_rig, suffer
from tests.support.service import serving_apart
from tests.support.waiting import until

COUNT = int(os.environ.get("CHAOS_FAULTS", "200"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))


async def resources(rig):
    """What the service holds once it is calm: one session, and nothing left over from the lost ones."""
    server = rig.plc.server.iserver
    await until(lambda: len(server._external_sessions) == 1 and rig.plc.holds("LodStatus") == 1, timeout=30)
    names = ("tasks", "process_open_fds", "process_resident_memory_bytes")
    # A write in flight is a task or two for a moment, so take the least of several looks.
    return [min([await rig.api.metric(name) for _ in range(10)]) for name in names]


async def test_chaos(tmp_path, model_files, models, simulated):
    faults = random.Random(SEED).choices(list(FAULTS), k=COUNT)
    async with running_rig(tmp_path, model_files, models["sizes"], simulated, launch=serving_apart) as rig:
        await rig.api.shows(output="dv50", status="valid")
        for fault in SLOW_FAULTS:
            await suffer(rig, fault)
        samples = []
        for number, fault in enumerate(faults, start=1):
            await suffer(rig, fault)
            if number % (COUNT // 10) == 0:
                samples.append(await resources(rig))
                tasks, files, memory = samples[-1]
                print(f"{number} faults: {tasks:.0f} tasks, {files:.0f} files, {memory / 2**20:.1f} MiB")  # noqa: T201
    print(f"{sum(bool(state['value']) for state in rig.streamed)} valid values, all right")  # noqa: T201
    (tasks, files, memory), (last_tasks, last_files, last_memory) = samples[1], samples[-1]
    assert last_tasks <= tasks + 1
    assert last_files <= files + 2  # the store's pool may open one more connection, to a file and its log
    assert last_memory <= 1.05 * memory
