"""What does each feature cost, by library and by command line, on small and large input?"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import bayes_nbm as nbm
from bayes_nbm.data import Ratings
from bayes_nbm.inference.devices import Devices
from bayes_nbm.inference.map import descend
from bayes_nbm.inference.training import Training
from bayes_nbm.model import Problem, presets
from experiments.common import Study
from experiments.processes import measure

SIZES = {"small": (600, 400, 20_000), "large": (8_000, 3_000, 600_000)}


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(action())
    return time.perf_counter() - start


def features(study: Study) -> None:
    """On synthetic ratings. Times include compilation, and those of commands also imports."""
    rows = []
    for size in ["small"] if study.quick else SIZES:
        with tempfile.TemporaryDirectory() as folder:
            train, test = nbm.split(nbm.synthetic_ratings(*SIZES[size]))
            timed = _features(train, test, Path(folder))
        rows += [{"size": size, "ratings": SIZES[size][2]} | row for row in timed]
    study.save("timings", rows)


def _features(train: Ratings, test: Ratings, folder: Path) -> list[dict[str, Any]]:
    data, pairs, catalog, file = (folder / name for name in ("r.csv", "t.csv", "c.csv", "m.nbm"))
    nbm.write_table(train.to_frame(), data)
    nbm.write_table(test.to_frame(), pairs)
    nbm.write_table(train.to_frame()[["item"]].drop_duplicates(), catalog)
    user, item, fits = train.user_ids.labels[0], train.item_ids.labels[0], []
    new, known = [data, "-o", folder / "other.nbm"], [file, "--history", data]
    private = {"epsilon": 3, "delta": 1e-5, "scale": (1, 5), "catalog": catalog}
    budget = ["--epsilon", 3, "--delta", 1e-5, "--scale", 1, 5, "--catalog", catalog]
    # Sampling is cut short: its time is that of an epoch times the epochs.
    short = folder / "short.toml"
    short.write_text("[sampling]\nchains = 1\nburn_in = 2\ndraws = 4\nthin = 1\n")
    sampling = nbm.read_config(short).sampling
    actions: dict[str, tuple[Callable[[], Any], list[Any]]] = {
        "read": (lambda: nbm.read_ratings(data), []),
        "constraints, gp-nbm": (lambda: Problem.of(presets.gp_nbm(), train), []),
        "constraints, mpnbm": (lambda: Problem.of(presets.mpnbm(), train), []),
        "fit, mpnbm": (lambda: nbm.fit("mpnbm", train), ["fit", *new, "--model", "mpnbm"]),
        "fit": (lambda: fits.append(nbm.fit("gp-nbm", train)), ["fit", *new]),
        "save": (lambda: fits[0].save(file), []),
        "load": (lambda: nbm.load(file), ["info", file]),
        "predict": (lambda: fits[0].predict(test, train), ["predict", *known, pairs]),
        "predict with probabilities": (
            lambda: fits[0].predict(test, train, probabilities=True),
            ["predict", *known, pairs, "--probabilities"],
        ),
        "update": (lambda: nbm.update(fits[0], train), ["update", file, *new]),
        "recommend, one user": (
            lambda: fits[0].recommend(train, user=user),
            ["recommend", *known, "--user", user],
        ),
        "recommend, all users": (lambda: fits[0].recommend(train), ["recommend", *known]),
        "explain": (
            lambda: fits[0].explain(item, train, user=user),
            ["explain", *known, "--user", user, "--item", item],
        ),
        "sample, 6 epochs": (
            lambda: nbm.sample("gp-nbm", train, **sampling),
            ["sample", *new, "--config", short],
        ),
        "release": (lambda: nbm.release("gp-nbm", train, **private), ["release", *new, *budget]),
    }
    rows = []
    for feature, (action, command) in actions.items():
        row = {"feature": feature, "library": seconds(action)}
        if command:
            row["command"] = measure("bayes_nbm", *command, cache=folder / "cache").seconds
        rows.append(row)
    return rows


def ranking(study: Study) -> None:
    """What lists add to a default fit, and the top 10 for all users and for one new user."""
    train = study.split(study.available("ml-1m")[0])[0]
    start = time.perf_counter()
    fitted = nbm.fit("gp-nbm", train)
    tasks = {"fit": time.perf_counter() - start}
    problem = Problem.of("gp-nbm", train)
    tasks["the choice output alone"] = seconds(lambda: problem.chooser)
    tasks["all users"] = seconds(lambda: fitted.recommend(train))
    random = np.random.default_rng(0)
    histories = [
        dict(
            zip(random.permutation(train.item_ids.labels), random.integers(1, 6, 50), strict=False)
        )
        for _ in range(100)
    ]
    each = [seconds(lambda h=history: fitted.recommend(h)) for history in histories]  # type: ignore[misc]
    tasks["one new user with 50 ratings, median"] = float(np.median(each))
    study.save("ranking_speed", [{"task": task, "seconds": each} for task, each in tasks.items()])


def release(study: Study) -> None:
    """The command, with nothing compiled beforehand. At the larger ε it also learns latents."""
    train, rows = study.split(study.available("ml-1m")[0])[0], []
    with tempfile.TemporaryDirectory() as folder:
        data, catalog, model = (Path(folder, name) for name in ("r.csv", "c.csv", "m.nbm"))
        nbm.write_table(train.to_frame(), data)
        catalog.write_text("\n".join(["item", *map(str, range(1, 3953))]))
        for epsilon in 3, 10:
            public = "--epsilon", epsilon, "--delta", 1e-5, "--scale", 1, 5, "--catalog", catalog
            cost = measure("bayes_nbm", "release", data, "-o", model, *public)
            rows.append({"epsilon": epsilon, "seconds": cost.seconds, "gigabytes": cost.gigabytes})
    study.save("release_speed", rows)


def kernels(study: Study) -> None:
    """The rate of each rule's matrix products over a warm epoch, beside a large one's in NumPy."""
    train = study.split(study.available("ml-1m")[0])[0]
    square = np.random.default_rng(0).random((2048, 2048), np.float32)
    peak = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(10))
    rows = [{"kernel": "2048 × 2048 matrix product", "gflops": peak / 1e9, "share": 1.0}]
    for name in "gp-nbm", "mpnbm":
        problem = Problem.of(presets.resolve(name), train)
        settings = Training(epochs=3).completed(problem.model, problem.evidence)
        trail = descend(problem, settings, np.random.default_rng(0), Devices.of(1))
        epoch = min([seconds(trail.__next__) for _ in range(4)][2:])
        if name == "mpnbm":  # R S, I |S| and the gradient's Rᵀ G
            work = 3.0 * 2 * train.n_users * train.n_items**2
        else:  # Gram matrices of ranks 128, 32 and 18, the latter two's gradients, and K⁻¹
            block = problem.epoch(np.random.default_rng(0)).width
            work = 2 * len(train) * block * (128 + 2 * (32 + 18) + 5 / 3 * block)
        rate = work / epoch
        rows.append(
            {
                "kernel": f"{name} epoch",
                "gflops": rate / 1e9,
                "share": rate / peak,
                "seconds": epoch,
            }
        )
    study.save("kernels", rows)


if __name__ == "__main__":
    Study.from_command_line("timings", __doc__).run(release, features, ranking, kernels)
