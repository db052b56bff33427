"""Typed settings, as `--set section.name=value` gives them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from bench.core.errors import InputError, shortened, unknown_name


def as_typed(value: object) -> str:
    """A setting's value as --set takes it."""
    return value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class Added:
    """Marks a setting that came after a release: `floor: Annotated[float, Added(0.0)] = 1e-6`."""

    #: The value at which the code behaves as it did without the setting.
    before: Any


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
    def names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def added(cls) -> dict[str, Any]:
        """The `before` of each setting that is marked `Added`."""
        marks = ((f.alias or name, m) for name, f in cls.model_fields.items() for m in f.metadata)
        return {name: to_jsonable_python(m.before) for name, m in marks if isinstance(m, Added)}

    @classmethod
    def parse(cls, section: str, values: Mapping[str, Any]) -> Self:
        known = [f"{section}.{name}" for name in cls.names()]
        for name in values:
            if f"{section}.{name}" not in known:
                raise unknown_name("setting", f"{section}.{name}", known)
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            fault = error.errors()[0]
            setting = (
                f"{section}.{fault['loc'][0]}={shortened(fault['input'])}"
                if fault["loc"]
                else section
            )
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

    def as_given(self) -> dict[str, Any]:
        """With what a record must not hold, such as folders."""
        return dict(zip(self.names(), (value for _, value in self), strict=True))

    def stored(self) -> dict[str, Any]:
        """For keys and records: without the added settings that change nothing."""
        before = self.added().items()
        return dict(item for item in self.to_dict().items() if item not in before)


class Flagging(Settings):
    """The settings of a filter, or of a defense for one. A run always gives `label` a value."""

    label: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    """The label that it flags. Left out: that of --threshold or --source-label, or the rarest."""

    def class_among(self, labels: Sequence[str]) -> int:
        for spelt in (str, str.casefold):
            if (own := spelt(str(self.label))) in (names := list(map(spelt, labels))):
                return names.index(own)
        raise unknown_name("label", str(self.label), list(labels))
