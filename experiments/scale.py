"""Time and memory on synthetic ratings up to 25 million, and on an accelerator."""

import json
import sys
import time
from typing import Any

import jax

import bayes_nbm as nbm
from bayes_nbm.evaluation.baselines import offsets
from bayes_nbm.metrics import rmse
from experiments.common import Study
from experiments.processes import measure

NETFLIX = (480_000, 17_770, 100_000_000)
# Users, items and ratings; the model; its options.
SMALL, LARGE = (7_000, 3_500, 1_000_000), (70_000, 10_000, 10_000_000)
WIDE = (160_000, 60_000, 25_000_000)
CASES: list[tuple[tuple[int, int, int], str, dict[str, Any]]] = [
    *((size, "ratings alone", {"epochs": 6}) for size in (SMALL, LARGE)),
    *((size, "choices alone", {}) for size in (SMALL, LARGE)),
    (WIDE, "ratings alone", {}),
    (WIDE, "mpnbm", {}),
]


def sizes(study: Study) -> None:
    """Each case in a process of its own; peak memory includes making and splitting the data."""
    rows = []
    for case in [((500, 200, 20_000), "gp-nbm", {"epochs": 2})] if study.quick else CASES:
        cost = measure("experiments.scale", json.dumps(case))
        rows.append(json.loads(cost.output) | {"gigabytes": cost.gigabytes})
        study.save("scale", rows)


def accelerator(study: Study) -> None:
    """The same fits on the first accelerator and, for ml-1m, on the CPU. Skipped without one."""
    if jax.default_backend() == "cpu":
        return print("accelerator: none found, so nothing was measured", file=sys.stderr)
    rows, real = [], study.split(study.available("ml-1m")[0])
    for device in jax.devices()[0], jax.devices("cpu")[0]:
        rows.append({"device": device.device_kind} | fit_once(*real, "gp-nbm", devices=[device]))
    if not study.quick:
        device = jax.devices()[0]
        rows.append({"device": device.device_kind} | synthetic(NETFLIX, "gp-nbm", {"devices": 1}))
    study.save("accelerator", rows)


def synthetic(size: tuple[int, int, int], model: str, options: dict[str, Any]) -> dict[str, Any]:
    train, test = nbm.split(nbm.synthetic_ratings(*size), test_size=min(0.1, 10_000 / size[2]))
    return fit_once(train.choices() if model == "choices alone" else train, test, model, **options)


def fit_once(train: Any, test: Any, model: str, **options: Any) -> dict[str, Any]:
    compiling: list[float] = []

    def listen(event: str, duration_secs: float, **_: Any) -> None:
        compiling.append(duration_secs if "/compile/" in event else 0)

    jax.monitoring.register_event_duration_secs_listener(listen)
    start = time.perf_counter()
    parts = {"ratings alone": nbm.presets.gp_nbm().replace(choice=None), "choices alone": "gp-nbm"}
    fitted = nbm.fit(parts.get(model, model), train, **options)  # type: ignore[arg-type]
    elapsed, compilation = time.perf_counter() - start, sum(compiling)
    epochs = max((point["epoch"] for point in fitted.report["curve"]), default=0)
    row = {
        "users": train.n_users,
        "items": train.n_items,
        "ratings": len(train),
        "model": model + ", fast" * options.get("fast", False),
        "epochs": epochs,
        "fit_seconds": elapsed,
        "compile_seconds": compilation,
    }
    if not fitted.model.rated:
        return row
    return row | {
        "rmse": rmse(test.values, fitted.predict(test, train)["prediction"]),
        "offsets_rmse": rmse(test.values, offsets(train, test)),
    }


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("["):
        print(json.dumps(synthetic(*json.loads(sys.argv[1]))))
    else:
        Study.from_command_line("scale", __doc__).run(sizes, accelerator)
