"""Validated, immutable settings that travel as plain dictionaries (TOML, JSON)."""

import json
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from bayes_nbm.errors import InputError

# TOML has no None, so an optional part is switched by true and false.
SWITCH = BeforeValidator(lambda value: None if value is False else {} if value is True else value)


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
        return type(self)(**(self.kept_beside(changes) | changes))

    def kept_beside(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The settings to which `changes` are applied."""
        return dict(self)

    def mapped(self, change: Callable[[Any], Any]) -> Any:
        """`change` applied to all the settings within these, and then to these. From a list, one
        that becomes None is dropped."""

        def within(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(new for new in map(within, value) if new is not None)
            return value.mapped(change) if isinstance(value, Settings) else value

        return change(type(self)(**{name: within(value) for name, value in self}))

    def lean(self) -> Self:
        """This part, without those within it, as `fast` fits it."""
        return self

    def in_release(self, epsilon: float) -> Any:
        """This part, or its configuration, as a private release fits it. None drops it."""
        return self

    def to_config(self) -> dict[str, Any]:
        fields = type(self).model_fields
        return {name: _plain(value) for name, value in self if not fields[name].exclude}

    def __hash__(self) -> int:
        return self._checksum

    @cached_property
    def _checksum(self) -> int:
        """Cached, as every call of compiled code hashes its model."""
        return zlib.crc32(json.dumps(self.to_config(), default=id).encode())


class Releasable(Settings):
    """Settings that declare their private form.

    private: the settings that differ in a release, or False to leave a layer out of it. Changing
        a setting takes it off this list, so that the change holds in a release too.
    """

    private: dict[str, Any] | Literal[False] | None = None

    def kept_beside(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        fields = dict(self)
        if self.private:
            fields["private"] = {k: v for k, v in self.private.items() if k not in changes} or None
        return fields

    def in_release(self, epsilon: float) -> Any:
        if self.private is False:
            return None
        return merged(self, (self.private or {}) | {"private": None})

    def to_config(self) -> dict[str, Any]:
        return {k: v for k, v in super().to_config().items() if (k, v) != ("private", None)}


class Part(Settings):
    """An interchangeable piece. A direct subclass is a family, such as the constraints, and
    defining a member with a `kind` makes that name usable in TOML and in model files."""

    kind: ClassVar[str] = ""
    _kinds: ClassVar[dict[str, type[Part]]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if Part in cls.__bases__:
            cls._kinds = {}
        if "kind" in vars(cls):
            cls._kinds[cls.kind] = cls

    @model_validator(mode="wrap")
    @classmethod
    def _by_kind(cls, value: Any, validate: Any) -> Any:
        options = {"kind": value} if isinstance(value, str) else value
        if not isinstance(options, dict) or (cls.kind and "kind" not in options):
            return validate(value)
        known = {kind: part for kind, part in cls._kinds.items() if issubclass(part, cls)}
        kind = str(options.get("kind"))
        if kind not in known:
            raise ValueError(f"the kind {kind!r} is not one of {', '.join(sorted(known))}")
        return known[kind](**{key: option for key, option in options.items() if key != "kind"})

    def to_config(self) -> dict[str, Any]:
        return {"kind": self.kind} | super().to_config()


def merged(old: Any, change: Any) -> Any:
    """Tables are merged key by key, except that one of another `kind` starts afresh."""
    if not (isinstance(change, Mapping) and isinstance(old, dict | Settings)):
        return change
    fields = old if isinstance(old, dict) else old.kept_beside(change)
    fields = fields | ({"kind": old.kind} if isinstance(old, Part) else {})
    if change.get("kind", fields.get("kind")) != fields.get("kind"):
        return dict(change)
    return fields | {key: merged(fields.get(key), value) for key, value in change.items()}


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
