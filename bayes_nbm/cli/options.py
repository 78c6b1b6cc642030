"""Options that commands share. Heavy imports stay inside functions, so `--help` is quick."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from bayes_nbm.errors import InputError, naming

if TYPE_CHECKING:
    import pandas as pd

    from bayes_nbm.data import Items, Ratings
    from bayes_nbm.model.config import Config
    from bayes_nbm.recommender.recommender import Recommender

SOURCES = "a file, a MovieLens folder or zip, or a data set's name such as ml-100k"

RatingsSource = Annotated[str, Argument(metavar="RATINGS", help=f"Ratings: {SOURCES}.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from fit, sample or release.")]
History = Annotated[
    str, Option(metavar="RATINGS", help="The users' ratings so far; a model file holds none.")
]
ModelOutput = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", help="Write to this file instead of standard output.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")]
Json = Annotated[bool, Option("--json", help="Give the result as JSON.")]
Level = Annotated[float, Option(metavar="P", help="The probability inside each interval.")]
Fast = Annotated[bool, Option("--fast", help="Train for fewer epochs, at some cost in accuracy.")]
Count = Annotated[int, Option("-n", min=1, max=10**9, metavar="N", help="How many to list.")]
Item = Annotated[str, Option(metavar="ID", help="An item's id or title.")]
RankBy = Annotated[
    Literal["liked", "chosen", "expected", "lower", "thompson"] | None,
    Option(
        help="Rank on the chance of being chosen and liked (the default), or of being chosen; or "
        "on the expected rating, its lower bound or a draw of it."
    ),
]
Scale = Annotated[
    tuple[float, float] | None,
    Option(metavar="LO HI", help="The rating scale; else the lowest and highest rating."),
]

HistoryScale = Annotated[
    tuple[float, float] | None,
    Option(metavar="LO HI", help="The scale of the history file, if not the model's."),
]


@dataclass(frozen=True)
class Reading:
    """How to read the ratings and pairs that a command is given."""

    columns: Annotated[
        str | None,
        Option(metavar="ROLE=NAME", help="Names, or positions from 0: user=buyer,item=2."),
    ] = None
    separator: Annotated[str | None, Option(help="If not detected: any text, tab or space.")] = None
    encoding: Annotated[str | None, Option(help="If not detected, such as cp1251.")] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="The order in 01/02/2024.")
    ] = None
    escape: Annotated[
        str | None, Option(metavar="CHAR", help="What escapes a quote in a cell, such as \\.")
    ] = None
    missing: Annotated[
        str | None, Option(metavar="VALUE", help="The rating that means not rated, such as -1.")
    ] = None
    wide: Annotated[
        bool, Option("--wide", help="The ratings have a row per user and a column per item.")
    ] = False

    def ratings(self, source: str, **options: Any) -> Ratings:
        """`options` go to `read_ratings`: scale, private, allow_empty."""
        from bayes_nbm.data import read_ratings

        return read_ratings(source, **self._format, **options)

    def history(
        self, fitted: Recommender, source: str, scale: tuple[float, float] | None = None
    ) -> Ratings:
        from bayes_nbm.recommender.history_reading import stored_history

        return stored_history(fitted, source, scale=scale, **self._format)

    def test(self, fitted: Recommender, source: str) -> Ratings:
        """Held-out ratings. As in a history, none on the model's own scale is doubted."""
        held = self.history(fitted, source)
        if not len(held):
            raise InputError(f"{source} holds no ratings")
        return held

    def pairs(self, source: str) -> pd.DataFrame:
        from bayes_nbm.data import read_pairs

        options = self._format
        del options["missing"], options["wide"]
        for role in "rating", "count":
            options["columns"].pop(role, None)
        return read_pairs(source, **options)

    @property
    def _format(self) -> dict[str, Any]:
        return vars(self) | {"columns": _roles(self.columns)}


@dataclass(frozen=True)
class ItemData:
    """What is known of the items, and how to read it."""

    items: Annotated[
        str | None,
        Option(metavar="FILE", help="Titles, genres, text, years or embeddings of the items."),
    ] = None
    item_columns: Annotated[
        str | None,
        Option(metavar="ROLE=NAME", help="For item data: item, title, tags, text, year."),
    ] = None
    item_encoding: Annotated[str | None, Option(help="The encoding of the item data.")] = None
    item_escape: Annotated[
        str | None, Option(metavar="CHAR", help="What escapes a quote in the item data.")
    ] = None

    def side_data(self) -> Items | None:
        return None if self.items is None else self.read_items(self.items)

    def read_items(self, source: str) -> Items:
        from bayes_nbm.data import read_items

        try:
            roles = _roles(self.item_columns)
            return read_items(
                source, columns=roles, encoding=self.item_encoding, escape=self.item_escape
            )
        except InputError as error:
            message = re.sub("--(?=columns|encoding|escape)", "--item-", str(error))
            raise InputError(message) from None


@dataclass(frozen=True)
class ModelChoice(ItemData):
    """Which model to fit, and the item data for its layers."""

    model: Annotated[
        str | None,
        Option(metavar="PRESET", help="gp-nbm (the default), pnbm, mpnbm or tanh-mpnbm."),
    ] = None
    config: Annotated[
        Path | None, Option(help="A TOML file with changes to a preset, or a model of your own.")
    ] = None
    no_choice: Annotated[
        bool, Option("--no-choice", help="Model ratings only, and not what users choose.")
    ] = False

    @property
    def files(self) -> tuple[Path | str | None, ...]:
        if self.config is None:
            return (self.items,)
        from bayes_nbm.model.config import matrix_files, read_toml

        with naming(str(self.config)):
            return self.config, self.items, *matrix_files(read_toml(self.config))

    def configured(self, default: str = "gp-nbm") -> Config:
        """The `model`, with the keywords for `fit` in `training` and for `sample` in `sampling`."""
        from bayes_nbm.model.config import read_config

        config = read_config(self.config or {}, preset=self.model, default=default)
        return (
            config._replace(model=config.model.replace(choice=None)) if self.no_choice else config
        )

    def for_fit(self, fast: bool) -> Config:
        """The same, with `training` checked before any data are read."""
        from bayes_nbm.inference.training import Training

        config = self.configured()
        with naming(f"{self.config}: training"):
            Training(**{key: value for key, value in config.training.items() if key != "devices"})
        return config._replace(training=config.training | {"fast": True}) if fast else config


def training_data(
    source: str,
    scale: tuple[float, float] | None,
    reading: Reading,
    choice: ModelChoice,
) -> tuple[Ratings, Items | None]:
    """The ratings and item data of a command that trains without privacy."""
    return reading.ratings(source, scale=scale), choice.side_data()


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, such as `Reading`, as options."""
    declared = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in declared.items() if is_dataclass(one.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in declared
        for parameter in (fields[name].values() if name in groups else [declared[name]])
    ]

    @wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _roles(text: str | None) -> dict[str, str | int | None]:
    """``user=buyer,item=1,time=`` as a name, a position and a column to leave unread."""
    roles: dict[str, str | int | None] = {}
    for entry in text.split(",") if text else []:
        role, equals, column = (part.strip() for part in entry.partition("="))
        if not equals:
            raise InputError(f"write each column as ROLE=NAME, such as item=sku, not {entry!r}")
        roles[role] = int(column) if column.isdecimal() else column or None
    return roles
