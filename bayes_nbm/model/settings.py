"""Validated, immutable settings that travel as plain dictionaries (TOML, JSON)."""

import json
import zlib
from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from bayes_nbm.errors import InputError


class Settings(BaseModel):
    """Keyword-only values that reject unknown keys. Equal settings share compiled code."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(_first_fault(type(self), error)) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some settings changed."""
        return type(self)(**(dict(self) | changes))

    def to_config(self) -> dict[str, Any]:
        fields = type(self).model_fields
        return {name: _plain(value) for name, value in self if not fields[name].exclude}

    def __hash__(self) -> int:
        return self._checksum

    @cached_property
    def _checksum(self) -> int:
        """Cached, as every call of compiled code hashes its model."""
        return zlib.crc32(json.dumps(self.to_config(), default=id).encode())


class Part(Settings):
    """An interchangeable piece of a model. Defining a subclass makes its `kind` usable in TOML."""

    kind: ClassVar[str] = ""
    _kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            Part._kinds[cls.kind] = cls

    @model_validator(mode="wrap")
    @classmethod
    def _by_kind(cls, value: Any, validate: Any) -> Any:
        options = {"kind": value} if isinstance(value, str) else value
        if not isinstance(options, dict) or (cls.kind and "kind" not in options):
            return validate(value)
        known = {kind: part for kind, part in Part._kinds.items() if issubclass(part, cls)}
        kind = str(options.get("kind"))
        if kind not in known:
            raise ValueError(f"the kind {kind!r} is not one of {', '.join(sorted(known))}")
        return known[kind](**{key: option for key, option in options.items() if key != "kind"})

    def to_config(self) -> dict[str, Any]:
        return {"kind": self.kind} | super().to_config()


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.to_config()
    return [_plain(entry) for entry in value] if isinstance(value, tuple) else value


def _first_fault(settings: type[Settings], error: ValidationError) -> str:
    fault = error.errors()[0]
    where = ".".join(str(step) for step in fault["loc"] if "[" not in str(step))
    if fault["type"] == "extra_forbidden":
        return f"unknown setting {where!r}; known: {', '.join(settings.model_fields) or 'none'}"
    if fault["type"] in ("value_error", "missing"):
        return f"{where}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
    return f"{where}: {fault['msg'].lower()}, not {fault['input']!r}"
