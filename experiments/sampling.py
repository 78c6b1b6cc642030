"""The default sampler on real data, beside MAP; and whether its draws are right."""

import time
from typing import Any

import bayes_nbm as nbm
from bayes_nbm.data import Ratings
from bayes_nbm.model import Model
from bayes_nbm.model.layers import Learned
from bayes_nbm.recommender.recommender import Recommender
from experiments import sampling_checks as checks
from experiments.common import Study

MINUTES = 10
SCORED_DRAWS = 100


def scored(fitted: Recommender, train: Ratings, test: Ratings) -> dict[str, Any]:
    scores = nbm.evaluate(fitted.thinned(SCORED_DRAWS), test, train)
    row = {"method": fitted.report["method"], "draws": fitted.n_draws}
    row |= {name: scores[name] for name in ("rmse", "log_probability", "coverage")}
    if "diagnostics" not in fitted.report:
        return row
    table = nbm.diagnostics(fitted)
    row |= {name: fitted.report["diagnostics"][name] for name in ("mixed", "divergences")}
    row |= {name: fitted.report[name] for name in ("stopped", "work_minutes")}
    row |= {"chains": fitted.report["sampler"]["chains"], "r_hat": table["r_hat"].max()}
    return row | table[["ess_bulk", "ess_tail"]].min().to_dict()


def beside_map(study: Study, data: str) -> None:
    """gp-nbm with every setting at its default, but for the budget. Seconds include compiling."""
    if not study.available(data):
        return
    (train, test), rows = study.split(study.available(data)[0]), []
    run: dict[str, Any] = {"budget": 0.02 if study.quick else MINUTES}
    for infer, settings in (nbm.fit, {}), (nbm.sample, run):
        began = time.perf_counter()
        fitted = infer("gp-nbm", train, **settings)
        seconds = time.perf_counter() - began
        rows.append({"data": data, "seconds": seconds} | scored(fitted, train, test))
    print(nbm.diagnostics(fitted))
    study.save(f"sampling_{data.replace('-', '_')}", rows)


def filmtrust(study: Study) -> None:
    beside_map(study, "filmtrust")


def ml_100k(study: Study) -> None:
    beside_map(study, "ml-100k")


def step(study: Study) -> None:
    """NUTS cannot check a real data set, so compare the default step with half of it. The bias
    goes with the square of the step, so three quarters of it would show."""
    for data in study.available("filmtrust"):
        train, test = study.split(data)
        pairs = test.take(test.users % 10 == 0)
        runs: list[dict[str, Any]] = [{"step_scale": 0.5}, {"seed": 1}]
        runs = [run | ({"draws": 10, "burn_in": 6} if study.quick else {}) for run in runs]
        fine, usual = (
            checks.quantities(nbm.sample("gp-nbm", train, **run), pairs, train) for run in runs
        )
        rows = [{"quantities": name} | checks.agreement(fine[name], usual[name]) for name in fine]
        study.save("sampling_step", rows)


def with_sampled_precisions(model: Model) -> Model:
    layers = [
        layer.replace(basis=layer.basis.replace(precision_spread=1))
        if isinstance(layer.basis, Learned)
        else layer
        for layer in model.layers
    ]
    return model.replace(layers=layers, noise=model.noise.replace(precision_spread=1))


def precisions(study: Study) -> None:
    """The paper remarks that priors on α_t and α_R gain little. On the 100 most rated items."""
    ratings = study.split("ml-100k")[0].most_rated(100)
    train, test = nbm.split(ratings, test_size=0.2, seed=0)
    fixed, rows = nbm.presets.mpnbm(), []
    for name, model in ("fixed", fixed), ("sampled", with_sampled_precisions(fixed)):
        fitted = nbm.sample(model, train, budget=0.02 if study.quick else 5)
        rows.append({"precisions": name} | scored(fitted, train, test))
    study.save("sampling_precisions", rows)


def cases(study: Study) -> list[tuple[str, str]]:
    presets = ["pnbm"] if study.quick else nbm.presets.PRESETS
    return [(preset, method) for preset in presets for method in checks.METHODS]


def agreement(study: Study) -> None:
    """Default runs against long runs of NUTS, on synthetic data with six ratings a user."""
    rows = [
        {"model": preset, "method": method, "quantities": name} | found
        for preset, method in cases(study)
        for name, found in checks.against_nuts(preset, method)[1].items()
    ]
    study.save("sampling_agreement", rows)


def calibration(study: Study) -> None:
    replicates = 2 if study.quick else checks.SBC_REPLICATES
    rows = [
        {"model": preset, "method": method, "quantities": name} | checks.uniformity(ranks)
        for preset, method in cases(study)
        for name, ranks in checks.calibration_ranks(preset, method, replicates).items()
    ]
    study.save("sampling_sbc", rows)


if __name__ == "__main__":
    Study.from_command_line("sampling", __doc__).run(
        filmtrust, ml_100k, step, precisions, agreement, calibration
    )
