"""The `[opcua]` section: our own OPC UA server."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from granusense.config.secret import Secret
from granusense.files.settings import RelativePath, Section


class OpcuaSection(Section):
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(4841, ge=0, le=65535)
    security: Literal["encrypt", "none"] = "encrypt"
    certificates: RelativePath = Field(Path("pki"), validate_default=True)
    users: dict[Annotated[str, Field(min_length=1)], Secret] = {}  # each one's password

    @model_validator(mode="after")
    def _passwords_are_encrypted(self) -> Self:
        if self.users and self.security == "none":
            raise ValueError(
                'with security = "none" passwords would travel in the clear; use "encrypt", or remove users'
            )
        return self
