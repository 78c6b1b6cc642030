"""Does `update` reach a refit's accuracy in less time, and keep it over many updates?"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import bayes_nbm as nbm
from bayes_nbm.data import Ratings
from experiments.common import Study

UPDATES = 20


def updates(study: Study) -> None:
    """Each fit is timed a second time, when nothing is left to compile."""
    train, test = study.split(study.available("ml-1m")[0])
    random, rows = np.random.default_rng(0), []
    # When each rating arrives, from 0 to 1. Those of the last items come with them.
    items = random.random(train.n_items)
    arrivals = random.random(len(train))

    def so_far(share: float, of_items: float) -> Ratings:
        listed = items[train.items] <= of_items
        return train.take(listed & (arrivals <= share / listed.mean()))

    def record(case: str, action: Callable[[], Any], runs: int = 2) -> None:
        seconds = []
        for _ in range(runs):
            start, fitted = time.perf_counter(), action()
            seconds.append(time.perf_counter() - start)
        scores = nbm.evaluate(fitted, test, train, n=10, baselines=False)
        times = {"first_seconds": seconds[0], "seconds": seconds[-1]}
        rows.append({"case": case} | {k: scores[k] for k in ("rmse", "ndcg")} | times)

    def repeatedly() -> Any:
        steps = np.linspace(0, 1, 3 if study.quick else UPDATES + 1)
        fitted = nbm.fit("gp-nbm", so_far(0.5, 0.8))
        for step in steps[1:]:
            fitted = nbm.update(fitted, so_far(0.5 + 0.5 * step, 0.8 + 0.2 * step))
        return fitted

    record("refit", lambda: nbm.fit("gp-nbm", train))
    earlier = nbm.fit("gp-nbm", so_far(1 / 1.1, 1 / 1.05))
    record("one update: 10% more ratings, 5% more items", lambda: nbm.update(earlier, train))
    record(f"a fit of half the ratings, and {UPDATES} updates", repeatedly, runs=1)
    study.save("updates", rows)


if __name__ == "__main__":
    Study.from_command_line("updating", __doc__).run(updates)
