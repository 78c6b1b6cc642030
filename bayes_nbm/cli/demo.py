"""A first run that needs no file."""

from typing import Annotated

from typer import Option

from bayes_nbm.cli.options import Json, Seed
from bayes_nbm.cli.output import notice, show_table, write_json

TYPED_HISTORY = {"Alien": 5, "Blade Runner": 5, "The Matrix": 4.5, "Pretty Woman": 2}


def demo(
    *,
    movies: Annotated[
        int, Option(min=100, max=6000, metavar="N", help="How many of the most rated to keep.")
    ] = 1500,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit every preset and the baselines on real MovieLens ratings.

    Examples:

        bayes-nbm demo
        bayes-nbm demo --movies 300 --json
    """
    from bayes_nbm.evaluation.demo import compare, movielens

    everything, items = movielens()
    ratings = everything.most_rated(movies)
    notice(
        f"MovieLens ml-latest-small (GroupLens): the {ratings.n_items:,} most rated of its "
        f"{everything.n_items:,} movies, {len(ratings):,} ratings; a tenth is held out"
    )
    scores, fitted = compare(ratings, items, seed=seed)
    best = fitted.recommend(TYPED_HISTORY, n=5)[["rank", "title", "prediction", "lower", "upper"]]
    if as_json:
        return write_json({"scores": scores, "recommendations": best})
    show_table(scores.assign(seconds=scores["seconds"].round().astype("Int64")))
    print("\nCoverage is the share of ratings inside the 90% interval.")
    rated = ", ".join(f"{title} {stars:g}" for title, stars in TYPED_HISTORY.items())
    print(f"\n{fitted.model.name} for a new user who rated {rated}:\n")
    show_table(best)
