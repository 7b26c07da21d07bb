"""The store's record of model versions, as the running service uses it."""

import asyncio
from collections.abc import Iterable

from granusense.errors import UserError
from granusense.runtime import clock
from granusense.runtime.lineup import Held
from granusense.runtime.model_folder import Version
from granusense.runtime.succession import Lineage, version_to_continue
from granusense.store import versions
from granusense.store.database import Database, StoreUnavailableError
from granusense.store.ledger import Ledger, Step
from granusense.store.spool import Spool

# How long a decision waits for earlier loads to leave the spool.
CATCHING_UP = 3.0


class Archive:
    def __init__(self, database: Database, spool: Spool) -> None:
        self.database, self._spool = database, spool
        self._spooled: dict[str, int] = {}  # for each name, the spool's ticket of its last step

    @property
    def down(self) -> bool:
        """As the spool last found it."""
        return self._spool.trouble is not None

    async def ledger(self, name: str) -> Ledger:
        """Including every step that was spooled, so that later ones cannot overtake them."""
        deadline = clock.now() + CATCHING_UP
        while not self._spool.has_passed(self._spooled.get(name, 0)):
            if clock.now() > deadline:
                raise StoreUnavailableError(self._spool.trouble or "the store is catching up; try again")
            await asyncio.sleep(0.05)
        return await self.database.read(versions.read_ledger, name)

    async def fetch(self, name: str, model_id: str) -> Version:
        if (content := await self.database.read(versions.model_file, model_id)) is None:
            raise UserError(f"the file of version {model_id} is not in the store")
        version = await Version.decode(name, content)
        if version.model.id != model_id:
            raise UserError(f"the stored file of version {model_id} was replaced by another")
        return version

    async def check_lineage(self, ledger: Ledger, name: str, model_id: str, lineage: Lineage) -> None:
        if earlier := version_to_continue(ledger, model_id):
            lineage.must_continue((await self.fetch(name, earlier)).lineage, name)

    async def held(self, ledger: Ledger, name: str, lines: Iterable[str], new_id: str) -> dict[str, Held]:
        """The lines that were in a batch with another version than `new_id` when the service stopped."""
        held = {}
        for line in lines:
            batch = await self.database.read(versions.open_batch, line)
            if batch and (serving := ledger.serving(batch.start)) and serving != new_id:
                held[line] = Held((await self.fetch(name, serving)).model, batch.name)
        return held

    async def record(self, step: Step, content: bytes | None = None) -> None:
        await self.database.write(versions.record, step, content)

    def record_later(self, step: Step, content: bytes | None = None) -> None:
        """For what has happened already, and so cannot wait for the store."""
        self._spool.later(lambda connection: versions.record(connection, step, content))
        self._spooled[step.name] = self._spool.ticket()
