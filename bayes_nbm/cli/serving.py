"""Commands that put questions to a model file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bayes_nbm.cli.options import (
    Count,
    History,
    HistoryScale,
    Item,
    Json,
    Level,
    ModelFile,
    RankBy,
    Reading,
    TableOutput,
)
from bayes_nbm.cli.output import check_output, show_table, write_json, write_rows
from bayes_nbm.errors import InputError
from bayes_nbm.text import printable

if TYPE_CHECKING:
    from bayes_nbm.recommender.recommender import Recommender

MinRatings = Annotated[
    float | None,
    Option(min=0, metavar="N", help="Items with fewer ratings in training come last."),
]


@dataclass(frozen=True)
class Rated:
    """A history from a file, or typed in."""

    history: Annotated[str | None, Option(metavar="RATINGS", help="The users' ratings so far.")] = (
        None
    )
    rate: Annotated[
        list[str] | None,
        Option(
            metavar="ITEM[=RATING]", help="Instead, an id or title that one user rated; repeat."
        ),
    ] = None
    history_scale: HistoryScale = None

    def read(self, reading: Reading, fitted: Recommender) -> Any:
        if (self.history is None) == (not self.rate):
            raise InputError('give either --history RATINGS, or ratings such as --rate "Alien=5"')
        if self.history is not None:
            return reading.history(fitted, self.history, self.history_scale)
        if self.history_scale:
            raise InputError("--history-scale goes with --history; --rate is on the model's scale")
        typed = {}
        for entry in self.rate or []:
            item, _, rating = entry.rpartition("=") if "=" in entry else (entry, "", "")
            if not item:
                raise InputError(f"write --rate as ITEM=RATING or as ITEM, not {entry!r}")
            typed[item] = rating or None
        return typed if any(typed.values()) else list(typed)


def predict(
    model: ModelFile,
    pairs: Annotated[str, Argument(metavar="PAIRS", help="Users and items, and perhaps times.")],
    *,
    history: History,
    history_scale: HistoryScale = None,
    level: Level = 0.9,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add the chance of each rating: p_1, p_2, and so on.")
    ] = False,
    output: TableOutput = None,
    as_json: Json = False,
    reading: Reading,
    pair_columns: Annotated[
        str | None, Option(metavar="ROLE=NAME", help="Those of PAIRS, if not the history's.")
    ] = None,
) -> None:
    """Predict ratings, with intervals, in the order of the pairs.

    Examples:

        bayes-nbm predict model.nbm test.csv --history train.csv -o predictions.csv
        bayes-nbm predict model.nbm pairs.csv --history ratings.csv --level 0.5 --json
        bayes-nbm predict model.nbm pairs.csv --history ratings.csv --probabilities
    """
    check_output(output, model, pairs, history)
    asked = replace(reading, columns=pair_columns or reading.columns).pairs(pairs)
    fitted = opened(model)
    given = reading.history(fitted, history, history_scale)
    table = fitted.predict(asked, given, level=level, probabilities=probabilities)
    write_rows(table, output, as_json=as_json)


def recommend(
    model: ModelFile,
    *,
    rated: Rated,
    user: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this user, not all; may be repeated.")
    ] = None,
    n: Count = 10,
    by: RankBy = None,
    candidates: Annotated[
        str | None, Option(metavar="FILE", help="Choose only among the item ids in this file.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="ID", help="Leave this id or title out; may be repeated.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only items with this genre or tag, or another given."),
    ] = None,
    without_tag: Annotated[
        list[str] | None, Option(metavar="NAME", help="No item with this one; may be repeated.")
    ] = None,
    min_ratings: MinRatings = None,
    level: Level = 0.9,
    seed: Annotated[int | None, Option(min=0, help="Repeat a Thompson draw.")] = None,
    output: TableOutput = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """List the best unseen items for one user, a typed-in history or all users.

    Examples:

        bayes-nbm recommend model.nbm --history ratings.csv --user 42
        bayes-nbm recommend model.nbm --rate "Alien=5" --rate "Toy Story=2" -n 5
        bayes-nbm recommend model.nbm --history ratings.csv -o everyone.csv.gz
        bayes-nbm recommend model.nbm --rate Aladdin --tag Animation --exclude "Toy Story"
    """
    check_output(output, model, rated.history, candidates)
    from bayes_nbm.data import read_items

    fitted = opened(model)
    lists = fitted.recommend(
        rated.read(reading, fitted),
        user=user or None,
        n=n,
        by=by,
        candidates=None if candidates is None else read_items(candidates).ids,
        exclude=exclude or (),
        tags=tag or (),
        without_tags=without_tag or (),
        min_ratings=min_ratings,
        level=level,
        seed=seed,
    )
    write_rows(
        lists,
        output,
        as_json=as_json,
        brief=("score", "rating_sd", "expected_sd") * fitted.model.rated,
    )


def similar(
    model: ModelFile,
    *,
    item: Item,
    other: Annotated[
        str | None, Option(metavar="ID", help="Instead of a list, this pair's similarity by layer.")
    ] = None,
    n: Count = 10,
    min_ratings: MinRatings = None,
    level: Level = 0.9,
    output: TableOutput = None,
    as_json: Json = False,
) -> None:
    """List the items most similar to one.

    Examples:

        bayes-nbm similar model.nbm --item "Alien"
        bayes-nbm similar model.nbm --item "Alien" --other "Aliens"
    """
    check_output(output, model)
    fitted = opened(model)
    if other is None:
        table = fitted.similar_items(item, n=n, min_ratings=min_ratings, level=level)
    else:
        table = fitted.similarity(item, other, level=level)
    brief = ("lower", "upper", "note") * (fitted.n_draws == 1)
    write_rows(table, output, as_json=as_json, brief=brief)


def explain(
    model: ModelFile,
    *,
    item: Item,
    rated: Rated,
    user: Annotated[str | None, Option(metavar="ID", help="Whose prediction it is.")] = None,
    n: Count = 10,
    plot: Annotated[Path | None, Option(help="Also draw it, as PNG, SVG or PDF.")] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Show why an item is listed, and why it gets its rating, as sums over the user's items.

    Examples:

        bayes-nbm explain model.nbm --history ratings.csv --user 42 --item "Heat"
        bayes-nbm explain model.nbm --rate "Alien=5" --item "Aliens" --plot why.png
    """
    check_output(plot, model, rated.history)
    if plot is not None:
        from bayes_nbm.evaluation import plots

        plots.require_format(plot)
    fitted = opened(model)
    explained = fitted.explain(item, rated.read(reading, fitted), user=user, n=n)
    if plot is not None:
        plots.save(plots.explanation(explained), plot)
    if as_json:
        return write_json(vars(explained) | {"choice": explained.choice and vars(explained.choice)})
    chances = {"chosen": explained.p_chosen, "liked": explained.p_liked}
    listed = ", ".join(f"{name} {p:.2%}" for name, p in chances.items() if p is not None)
    print(printable(f"{explained.title or explained.item} for user {explained.user}: {listed}"))
    parts = {"Score for being chosen": explained.choice}
    parts |= {"Rating": explained} if fitted.model.rated else {}
    for heading, part in parts.items():
        if part is not None:
            print(f"\n{heading}: {part.prediction:.4f}\n")
            show_table(part.to_frame().dropna(axis=1, how="all"))
            print()
            show_table(part.layers)


def opened(model: Path) -> Recommender:
    from bayes_nbm.recommender.recommender import load

    return load(model)
