"""Which file may take the place of a live model."""

from typing import NamedTuple

from granusense.errors import UserError
from granusense.model.gsm import AnyModel
from granusense.store.ledger import Ledger


class DifferentModelError(UserError):
    pass


class Lineage(NamedTuple):
    name: str  # given by `calibrate` or `transfer`, whatever the file is called
    parent: str | None  # of a transfer
    recalibrated: bool  # on a line's lab samples

    @classmethod
    def of(cls, model: AnyModel) -> "Lineage":
        """Of a model as it was decoded, before it takes its file's name."""
        table = model.provenance.recipe.get("data", {}).get("file")
        parent = (model.provenance.transfer or {}).get("parent")
        return cls(model.name, parent, not parent and table == f"{model.name}-lab.csv")

    def must_continue(self, earlier: "Lineage", name: str) -> None:
        """A transfer's parent and its other transfers are for other instruments, so they do not."""
        if earlier.name in (self.name, self.parent) or (self.recalibrated and self.name == earlier.parent):
            return
        raise DifferentModelError(
            f'the file was calibrated as "{self.name}", and is neither a version nor a descendant of '
            f'"{earlier.name}", which last ran as {name}; if it is meant to replace that, upload it '
            "as a different model (different_model=true), with a reason"
        )


def version_to_continue(ledger: Ledger, model_id: str) -> str | None:
    """The version that a file must descend from. None for a first file, or one declared different."""
    return None if model_id in (ledger.last_live, ledger.declared_different) else ledger.last_live


def refuse_rolled_back(ledger: Ledger, model_id: str) -> None:
    """For a file in the folder, where a deployment tool may have restored its own copy."""
    if model_id in ledger.rolled_back:
        raise UserError(f"version {model_id} was rolled back; if it is to run again, promote it")
