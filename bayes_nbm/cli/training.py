"""Commands that make a model file."""

from bayes_nbm.cli.options import (
    Cluster,
    Fast,
    Json,
    ModelChoice,
    ModelOutput,
    RatingsSource,
    Reading,
    Scale,
    Seed,
)
from bayes_nbm.cli.output import check_output, save_model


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
    """Fit a model to ratings (MAP) and save it.

    Examples:

        bayes-nbm fit ratings.csv -o model.nbm --items movies.csv
        bayes-nbm fit ml-100k -o model.nbm --items ml-100k --model mpnbm
        bayes-nbm fit ratings.csv -o model.nbm --config tuned.toml
    """
    if cluster.writes:
        check_output(output, ratings, *choice.files)
    cluster.join()
    train, items = reading.ratings(ratings, scale=scale), choice.side_data()
    config = choice.configured()
    from bayes_nbm.inference.map import fit

    training = config.training | ({"fast": True} if fast else {})
    fitted = fit(config.model, train, items, seed=seed, **training)
    if cluster.writes:
        save_model(fitted, output, as_json=as_json)
