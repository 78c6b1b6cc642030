import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer.util import log_density

import bayes_nbm as nbm
from bayes_nbm.model import Problem
from bayes_nbm.model.batches import cut_blocks, deal_users
from tests import examples

COUNTS = st.lists(st.integers(0, 40), min_size=1, max_size=30).filter(sum).map(np.array)


def blocks(epoch, counts):
    """The (user, position among that user's ratings) pairs of each block."""
    for start, stop in epoch.windows.reshape(-1, 2):
        assert stop - start <= epoch.width
        position = np.arange(start, stop)
        place = np.searchsorted(epoch.starts, position, side="right") - 1
        offset = epoch.strides[place] * (position - epoch.starts[place]) + epoch.shifts[place]
        yield list(zip(epoch.users[place], offset % counts[epoch.users[place]], strict=True))


@given(COUNTS, st.integers(1, 9), st.integers(1, 3), st.sampled_from(["cut", "whole", "deal"]))
def test_an_epoch_reads_each_rating_once_in_one_shape(counts, steps, shards, layout):
    random = np.random.default_rng(0)

    def plan():
        if layout == "deal":
            return deal_users(counts, random, steps=steps, shards=shards)
        whole = layout == "whole"
        return cut_blocks(counts, random, steps=steps, shards=shards, width=8, whole_users=whole)

    epoch, other = plan(), plan()
    read = list(blocks(epoch, counts))
    expected = [(user, k) for user, count in enumerate(counts) for k in range(count)]
    assert sorted(pair for block in read for pair in block) == expected
    assert (epoch.windows.shape, epoch.width) == (other.windows.shape, other.width)
    assert epoch.windows.shape[1] % shards == 0
    users = [{user for user, _ in block} for block in read]
    if layout == "whole":
        assert max(map(len, users)) == 1
    if layout == "deal":
        assert sum(map(len, users)) == np.count_nonzero(counts)


@pytest.mark.parametrize("name", ["pnbm", "gp-nbm"])
def test_scaled_batches_average_to_the_whole_density(name):
    ratings = examples.ratings().take(examples.ratings().users < 103)
    rule = {"block": 40, "whole_users": True} if name == "gp-nbm" else {}
    problem = Problem.of(examples.model(name, **rule), ratings)
    values, densities = examples.random_values(problem), []

    @jax.jit
    def mean_density(epoch, features, observed):
        def density(windows):
            arguments = (problem.model, features, epoch.batch(observed, windows), epoch.steps)
            return log_density(nbm.numpyro_model, arguments, {}, values)[0]

        return jax.lax.map(density, epoch.windows).mean()

    for size, steps in (10, 11), (1000, 1), ("largest", 1):
        epoch = problem.epoch(np.random.default_rng(0), batch_size=size)
        assert epoch.steps == steps
        densities.append(float(mean_density(epoch, problem.features, problem.observed)))
    assert densities[0] == pytest.approx(densities[1], rel=1e-5)
    assert densities[0] == pytest.approx(densities[2], rel=1e-5)
