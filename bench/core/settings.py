"""Typed settings, as `--set section.name=value` gives them."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from bench.core.errors import InputError, unknown_name


def as_typed(value: object) -> str:
    """A setting's value as --set takes it."""
    return value if isinstance(value, str) else json.dumps(value)


class Settings(BaseModel):
    """Base of every group of settings. Declare pydantic fields, each with a default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, section: str, values: Mapping[str, Any]) -> Self:
        known = [f"{section}.{field.alias or name}" for name, field in cls.model_fields.items()]
        for name in values:
            if f"{section}.{name}" not in known:
                raise unknown_name("setting", f"{section}.{name}", known)
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            fault = error.errors()[0]
            setting = f"{section}.{fault['loc'][0]}={fault['input']}" if fault["loc"] else section
            raise InputError(f"The setting {setting} is not allowed. {fault['msg']}.") from None

    @classmethod
    def manual(cls) -> list[dict[str, Any]]:
        """Each setting's name, default and meaning."""
        defaults = cls().to_dict()
        return [
            {
                "name": field.alias or name,
                "default": defaults[field.alias or name],
                "description": " ".join((field.description or "").split()),
            }
            for name, field in cls.model_fields.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
