"""Commands that fit a model, or search for its settings."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayes_nbm.cli.cluster import Cluster
from bayes_nbm.cli.options import (
    Fast,
    ItemData,
    Json,
    ModelChoice,
    ModelFile,
    ModelOutput,
    RatingsSource,
    Reading,
    Scale,
    Seed,
    training_data,
)
from bayes_nbm.cli.output import check_output, notice, save_model, show_table, write_json
from bayes_nbm.errors import InputError
from bayes_nbm.files import replacing


def fit(
    ratings: RatingsSource,
    *,
    output: ModelOutput,
    choice: ModelChoice,
    fast: Fast = False,
    scale: Scale = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading,
    cluster: Cluster,
) -> None:
    """Fit a model to ratings or clicks (MAP) and save it.

    Examples:

        bayes-nbm fit ratings.csv -o model.nbm --items movies.csv
        bayes-nbm fit ml-100k -o model.nbm --items ml-100k --model mpnbm
        bayes-nbm fit ratings.csv -o model.nbm --config tuned.toml
    """
    if cluster.writes:
        check_output(output, ratings, *choice.files)
    cluster.join()
    config = choice.for_fit(fast)
    train, items = training_data(ratings, scale, reading, choice)
    from bayes_nbm.inference.map import fit

    fitted = fit(config.model, train, items, seed=seed, **config.training)
    if cluster.writes:
        save_model(fitted, output, as_json=as_json)


def update(
    model: ModelFile,
    ratings: Annotated[
        str | None, Argument(metavar="[RATINGS]", help="All the ratings, old and new.")
    ] = None,
    *,
    output: ModelOutput,
    data: ItemData,
    scale: Scale = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Bring a fitted model up to date, with new ratings, users and items.

    Without ratings, the items of --items are added with no training. The output may be MODEL.

    Examples:

        bayes-nbm update model.nbm ratings.csv -o model.nbm
        bayes-nbm update model.nbm -o model.nbm --items new-movies.csv
    """
    check_output(output, ratings, data.items)
    from bayes_nbm.inference.updating import update
    from bayes_nbm.recommender.recommender import load

    fitted = load(model)
    given = None if ratings is None else reading.ratings(ratings, scale=scale)
    save_model(update(fitted, given, data.side_data(), seed=seed), output, as_json=as_json)


def tune(
    ratings: RatingsSource,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The TOML file to write.")],
    choice: ModelChoice,
    trials: Annotated[int, Option(min=1, metavar="N", help="How many fits to try in all.")] = 20,
    study: Annotated[
        Path | None, Option(help="Record the trials in this file, and go on from those in it.")
    ] = None,
    holdout: Annotated[float, Option(help="The share of the ratings that judges a trial.")] = 0.1,
    fast: Fast = False,
    scale: Scale = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Search for better settings, and write them as a file for fit --config.

    Examples:

        bayes-nbm tune train.csv -o tuned.toml --model mpnbm --study study.log --trials 40
        bayes-nbm fit train.csv -o model.nbm --config tuned.toml
    """
    for path in output, study:
        check_output(path, ratings, *choice.files)
    if study is not None and study.resolve() == output.resolve():
        raise InputError("--study and --output each need a file of their own")
    import tomli_w

    from bayes_nbm.evaluation.tuning import tune
    from bayes_nbm.model.config import read_toml, with_settings

    config = choice.for_fit(fast)
    train, items = training_data(ratings, scale, reading, choice)
    tables: dict[str, Any] = {"preset": choice.model} if choice.model else {}
    tables |= read_toml(choice.config) if choice.config else {"preset": config.model.name}
    tables |= {"choice": False} if choice.no_choice else {}
    search: dict[str, Any] = {"trials": trials, "study": study, "holdout": holdout, "seed": seed}
    tuned = tune(config.model, train, items, **search, **config.training)
    with replacing(output) as scratch:
        found = with_settings(tables | {"training": config.training}, tuned.settings)
        scratch.write_text(tomli_w.dumps(found), "utf-8")
    measure = tuned.trials.columns[1]
    ranked = tuned.trials.sort_values(measure, ascending=measure.endswith("rmse"), kind="stable")
    best, untuned = ranked[measure].iloc[0], ranked[measure][0]
    notice(f"wrote {output}: {measure.replace('_', ' ')} {best:.4f}, from {untuned:.4f} untuned")
    if as_json:
        return write_json({"settings": tuned.settings, "trials": tuned.trials})
    show_table(ranked)
