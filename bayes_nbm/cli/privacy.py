"""Commands about differential privacy."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayes_nbm.cli.options import (
    Json,
    ModelChoice,
    ModelOutput,
    RatingsSource,
    Reading,
    Scale,
    Seed,
    training_data,
)
from bayes_nbm.cli.output import (
    check_output,
    notice,
    save_model,
    show_fields,
    show_table,
    write_json,
    write_rows,
)
from bayes_nbm.errors import InputError

MECHANISMS = "private-map, private-sgld or one-sample"

Steps = Annotated[int | None, Option(metavar="N", help="How many noised steps to take.")]
SamplingRate = Annotated[
    float | None, Option(metavar="Q", help="Each user's chance of being in a step.")
]
Temperature = Annotated[float | None, Option(metavar="T", help="The temperature of the draws.")]
Clip = Annotated[float | None, Option(metavar="C", help="The bound on a user's gradient.")]


def release(
    ratings: RatingsSource,
    *,
    output: ModelOutput,
    epsilon: Annotated[float, Option(metavar="E", help="ε, for one user with all their ratings.")],
    delta: Annotated[float, Option(metavar="D", help="δ, well below 1 / users.")],
    scale: Annotated[
        tuple[float, float] | None,
        Option(metavar="LO HI", help="The rating scale; none for clicks."),
    ] = None,
    catalog: Annotated[str, Option(metavar="FILE", help="The public list of all items.")],
    choice: ModelChoice,
    mechanism: Annotated[
        str, Option(metavar="NAME", help=f"{MECHANISMS}, whose ε is only nominal.")
    ] = "private-map",
    lists: Annotated[
        float | None,
        Option(metavar="X", help="From 0, all for ratings, to 1, for lists; else 0.5."),
    ] = None,
    steps: Steps = None,
    sampling_rate: SamplingRate = None,
    clip: Clip = None,
    temperature: Temperature = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="For tests: a seeded run is NOT private.")
    ] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Save a model that is differentially private for each user.

    The scale, the catalogue and any item data must not come from the ratings. Notices on
    standard error are for you alone: they count private rows.

    Examples:

        bayes-nbm release ratings.csv -o private.nbm --epsilon 3 --delta 1e-6 \\
            --scale 0.5 5 --catalog movies.csv
        bayes-nbm release clicks.csv -o private.nbm --epsilon 3 --delta 1e-6 --catalog shop.csv
        bayes-nbm info private.nbm
    """
    from bayes_nbm.privacy.accounting import require_budget
    from bayes_nbm.privacy.catalogue import public_items, require_apart

    check_output(output, ratings, catalog, *choice.files)
    require_budget(epsilon, delta)
    require_apart(ratings, catalog, choice.items)
    listed = public_items(choice.read_items(catalog), choice.side_data())
    config = choice.configured()
    if config.training or config.sampling:
        notice("a release takes the model from the configuration, not its training or sampling")
    train = reading.ratings(ratings, scale=scale, private=True)
    from bayes_nbm.privacy.release import release

    released = release(
        config.model,
        train,
        epsilon=epsilon,
        delta=delta,
        scale=scale,
        catalog=listed,
        mechanism=mechanism,
        seed=seed,
        **_given(steps=steps, sampling_rate=sampling_rate, clip=clip, temperature=temperature),
        **_given(lists=lists),
    )
    save_model(released, output, as_json=as_json)
    notice(f"ε = {epsilon:g}, δ = {delta:g}; {released.report['privacy']['guarantee']}")


def audit(
    ratings: RatingsSource,
    *,
    choice: ModelChoice,
    method: Annotated[
        str, Option(metavar="NAME", help=f"map, posterior (one plain draw), {MECHANISMS}.")
    ] = "map",
    epsilon: Annotated[float | None, Option(metavar="E", help="The ε of a mechanism.")] = None,
    delta: Annotated[float, Option(metavar="D", help="The δ of the bound.")] = 1e-5,
    temperature: Temperature = None,
    steps: Steps = None,
    targets: Annotated[int, Option(metavar="N", help="Real users to attack, at most.")] = 1000,
    canaries: Annotated[int, Option(metavar="N", help="Made-up users to plant.")] = 400,
    roc: Annotated[Path | None, Option(help="Write the ROC curves to this CSV file.")] = None,
    scale: Scale = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Attack a training set-up, and give a 95% lower bound on its ε.

    It trains twice. The result is not private, and a low bound proves nothing.

    Examples:

        bayes-nbm audit ratings.csv --roc roc.csv
        bayes-nbm audit ratings.csv --method posterior --temperature 1
        bayes-nbm audit ratings.csv --method private-map --epsilon 3
    """
    check_output(roc, ratings, *choice.files)
    train, items = training_data(ratings, scale, reading, choice)
    config = choice.configured()
    from bayes_nbm.privacy.attacks import audit

    settings = {"map": config.training, "posterior": config.sampling}.get(method, {})
    result = audit(
        config.model,
        train,
        items,
        method=method,
        delta=delta,
        targets=targets,
        canaries=canaries,
        seed=seed,
        **settings | _given(epsilon=epsilon, temperature=temperature, steps=steps),
    )
    if roc is not None:
        write_rows(result.roc(), roc)
    fields = {"method": method, "stated_epsilon": epsilon, "delta": delta}
    fields["epsilon_lower"] = result.epsilon_lower
    if as_json:
        return write_json(fields | {"attacks": result.summary(), "roc": result.roc()})
    show_table(result.summary())
    print()
    show_fields(fields)


def budget(
    models: Annotated[
        list[Path] | None, Argument(metavar="[MODEL]...", help="Releases to add up.")
    ] = None,
    *,
    delta: Annotated[
        float | None, Option(metavar="D", help="δ; for releases, their smallest by default.")
    ] = None,
    step_size: Annotated[float | None, Option(metavar="H", help="Find ε for this h.")] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="Find the largest h for ε.")] = None,
    steps: Steps = None,
    sampling_rate: SamplingRate = None,
    clip: Clip = None,
    temperature: Temperature = None,
    beta: Annotated[float | None, Option(metavar="B", help="The weight of the data.")] = None,
    as_json: Json = False,
) -> None:
    """Give the ε of several releases together, or of an SGLD run.

    The run must sample users by coins and clip each one's gradient; without clipping there is no
    ε. The temperature and beta are 1 unless given.

    Examples:

        bayes-nbm budget january.nbm february.nbm
        bayes-nbm budget --step-size 1e-4 --steps 1000 --sampling-rate 0.02 --clip 1 --delta 1e-5
        bayes-nbm budget --epsilon 3 --steps 1000 --sampling-rate 0.02 --clip 1 --delta 1e-5
    """
    from bayes_nbm.privacy import compose, sgld_epsilon, sgld_step_size

    run = _given(
        steps=steps, sampling_rate=sampling_rate, clip=clip, temperature=temperature, beta=beta
    )
    if models:
        if run or _given(step_size=step_size, epsilon=epsilon):
            raise InputError("give either model files or the settings of an SGLD run")
        return show_fields(compose(models, delta), as_json=as_json)
    if None in (delta, steps, sampling_rate, clip) or (step_size is None) == (epsilon is None):
        raise InputError(
            "give model files; or --steps, --sampling-rate, --clip and --delta, with one of "
            "--step-size and --epsilon"
        )
    run["delta"] = delta
    if step_size is not None:
        epsilon = sgld_epsilon(step_size=step_size, **run)
    elif epsilon is not None:
        step_size = sgld_step_size(epsilon=epsilon, **run)
    show_fields({"epsilon": epsilon, "step_size": step_size} | run, as_json=as_json)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
