"""Commands that split ratings and score models on them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from bayes_nbm.cli.options import (
    Fast,
    History,
    Json,
    Level,
    ModelChoice,
    ModelFile,
    RankBy,
    RatingsSource,
    Reading,
    Scale,
    Seed,
    training_data,
)
from bayes_nbm.cli.output import check_output, notice, show_fields, show_table, write_json
from bayes_nbm.cli.serving import opened
from bayes_nbm.errors import InputError
from bayes_nbm.files import replacing_together

TopN = Annotated[
    int | None, Option("-n", min=1, metavar="N", help="Also score each user's top N items.")
]
Relevant = Annotated[
    float | None, Option(help="The lowest rating that is a hit; else 3/4 up the scale.")
]
Baselines = Annotated[bool, Option("--baselines", help="Also score simple predictors.")]


def split(
    ratings: RatingsSource,
    *,
    train: Annotated[Path, Option(help="The training file to write.")],
    test: Annotated[Path, Option(help="The test file to write.")],
    test_size: Annotated[float, Option(help="The share to hold out.")] = 0.1,
    by: Annotated[
        Literal["rating", "user", "time"],
        Option(help="Hold out random ratings, whole users, or each user's latest ratings."),
    ] = "rating",
    given: Annotated[
        Path | None, Option(help="By user: move half the test ratings here, as their history.")
    ] = None,
    scale: Scale = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Divide ratings into a training and a test file.

    Examples:

        bayes-nbm split ratings.csv --train train.csv --test test.csv
        bayes-nbm split ratings.csv --train past.csv.gz --test future.csv.gz --by time
        bayes-nbm split ratings.csv --train a.csv --test b.csv --by user --given history.csv
    """
    paths = {"train": train, "test": test} | ({"given": given} if given else {})
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise InputError("each part needs a file of its own")
    if given and by != "user":
        raise InputError("--given goes with --by user")
    for path in paths.values():
        check_output(path, ratings)
    from bayes_nbm import data

    whole = reading.ratings(ratings, scale=scale)
    kept, held = data.split(whole, test_size=test_size, seed=seed, by=by)
    parts = {"train": kept, "test": held}
    if given:
        from bayes_nbm.evaluation.cross_validation import given_and_asked

        parts["given"], parts["test"] = given_and_asked(held, seed)
    with replacing_together(*paths.values()) as scratches:
        for (name, path), scratch in zip(paths.items(), scratches, strict=True):
            try:
                data.write_table(parts[name].to_frame(missing=reading.missing), scratch)
            except InputError as error:
                raise InputError(str(error).replace(str(scratch), str(path))) from None
    for name, part in parts.items():
        notice(f"wrote {paths[name]}: {len(part):,} {part.kind} by {part.n_users:,} users")
    if as_json:
        write_json({name: len(part) for name, part in parts.items()})


def evaluate(
    model: ModelFile,
    test: Annotated[str, Argument(metavar="TEST", help="Ratings that the model has not seen.")],
    *,
    history: History,
    level: Level = 0.9,
    n: TopN = None,
    relevant: Relevant = None,
    by: RankBy = None,
    baselines: Baselines = False,
    quartiles: Annotated[
        bool, Option("--quartiles", help="Also coverage by user activity and item popularity.")
    ] = False,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Score a model on held-out ratings: errors, coverage and ranking.

    Examples:

        bayes-nbm evaluate model.nbm test.csv --history train.csv
        bayes-nbm evaluate model.nbm test.csv --history train.csv -n 10 --baselines --json
    """
    fitted = opened(model)
    held, given = reading.test(fitted, test), reading.history(fitted, history)
    if baselines and not len(given):
        raise InputError(f"{history} holds no ratings")
    from bayes_nbm.evaluation import scoring

    scores: dict[str, Any] = scoring.evaluate(
        fitted, held, given, level=level, n=n, relevant=relevant, by=by
    )
    if baselines and "rmse" in scores:
        scores["baselines"] = scoring.baseline_scores(given, held)
    if not quartiles:
        return show_fields(scores, as_json=as_json)
    with scoring.without_notices():
        table = scoring.coverage_by_quartile(fitted, held, given, level=level)
    if as_json:
        return write_json(scores | {"quartiles": table})
    show_fields(scores)
    print()
    show_table(table)


def cv(
    ratings: RatingsSource,
    *,
    choice: ModelChoice,
    folds: Annotated[int, Option("--folds", "-k", min=2, metavar="K", help="How many.")] = 5,
    by: Annotated[
        Literal["rating", "user"], Option(help="Hold out random ratings, or whole users.")
    ] = "rating",
    n: TopN = None,
    relevant: Relevant = None,
    baselines: Baselines = False,
    fast: Fast = False,
    scale: Scale = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Cross-validate a model. JSON has each fold; the table, means and deviations.

    Examples:

        bayes-nbm cv ratings.csv --model mpnbm --baselines
        bayes-nbm cv ratings.csv -k 3 --by user -n 10 --json
    """
    config = choice.for_fit(fast)
    data, items = training_data(ratings, scale, reading, choice)
    from bayes_nbm.evaluation.cross_validation import cross_validate

    table = cross_validate(
        config.model,
        data,
        items,
        k=folds,
        by=by,
        n=n,
        relevant=relevant,
        baselines=baselines,
        seed=seed,
        **config.training,
    )
    if as_json:
        return write_json(table)
    scores = [
        "rmse",
        "mae",
        "log_density",
        "log_probability",
        "coverage",
        "ndcg",
        "recall",
        "precision",
    ]
    by_model = table.filter(["model", *scores, "popularity_ndcg", "knn_ndcg"]).groupby(
        "model", sort=False
    )
    summary, main = by_model.mean(), "rmse" if "rmse" in table else "ndcg"
    summary.insert(1, f"{main}_sd", by_model[main].std())
    if "ratings" in table:
        total = table.groupby("fold").last().sum(numeric_only=True)
        notice(
            f"of {total['ratings']:,.0f} test ratings, {total['unknown_users']:,.0f} had an "
            f"unknown user and {total['unknown_items']:,.0f} an unknown item"
        )
    show_table(summary.reset_index())
