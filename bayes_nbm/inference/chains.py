"""Advancing all the chains of a run together, each on its own core or devices."""

import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from bayes_nbm.errors import DivergenceError
from bayes_nbm.inference import work
from bayes_nbm.inference.checkpoints import Run, Store
from bayes_nbm.inference.devices import Devices
from bayes_nbm.inference.epochs import LARGEST_VALUE
from bayes_nbm.inference.sampler import Chain, Sampler, Transition
from bayes_nbm.inference.starts import start
from bayes_nbm.inference.target import Target
from bayes_nbm.model import Problem
from bayes_nbm.model.compilation import compiled
from bayes_nbm.model.tables import Array, Values
from bayes_nbm.recommender.recommender import Recommender


@dataclass(frozen=True, eq=False)
class Chains:
    """Each iteration of each chain has a random stream of its own, so the draws do not depend on
    the number of cores, or on where a run was stopped and resumed."""

    problem: Problem
    sampler: Sampler
    devices: Devices
    seed: int
    earlier: Recommender | None = None

    def kept(self, run: Run) -> int:
        """The draws of each chain so far."""
        return max(run.done - self.sampler.burn_in, 0) // self.sampler.thin

    def iterations(self, run: Run, store: Store) -> Generator[None]:
        """Take `run` one iteration further each time, and put any draws in the `store`."""
        sampler, numbers = self.sampler, range(self.sampler.chains)
        of_pass = sampler.pass_seconds(self.problem)
        run.state = self._restored(run.state) if run.done else list(map(self._begun, numbers))
        with ThreadPoolExecutor(self.at_once) as pool:
            spread = pool.map if self.at_once > 1 else map
            while True:
                moves = list(spread(self._step, numbers, run.state, [run.done] * len(numbers)))
                run.state, run.done = [move.state for move in moves], run.done + 1
                run.seconds += sum(work.iteration_seconds(of_pass, m.passes) for m in moves)
                if (sampled := run.done - sampler.burn_in) > 0:
                    run.divergences += sum(bool(move.diverged) for move in moves)
                    if sampled % sampler.thin == 0:
                        self._keep(moves, run, store)
                store.save(run)
                yield

    @cached_property
    def at_once(self) -> int:
        if not self.sampler.threadsafe or jax.process_count() > 1:
            return 1
        return min(self.sampler.chains, max(os.cpu_count() or 1, len(self.devices)))

    @cached_property
    def _workers(self) -> list[tuple[Target, Chain]]:
        """For each chain. Those on the same devices share their data and compiled code."""
        places = self.devices.among(self.sampler.chains)
        targets = {place: Target(self.problem, place) for place in places}
        kernels = {place: self.sampler.kernel(target) for place, target in targets.items()}
        return [(targets[place], kernels[place]) for place in places]

    def _begun(self, chain: int) -> object:
        (target, kernel), random = self._workers[chain], np.random.default_rng([self.seed, chain])
        return kernel.init(start(self.sampler, target, self.earlier, chain, random), random)

    def _restored(self, arrays: list[np.ndarray]) -> list[object]:
        """The checkpoint holds the states' arrays; fresh states show how they nest."""
        random = np.random.default_rng(0)
        like = {k: k.init(target.position({}), random) for target, k in set(self._workers)}
        nesting = jax.tree.structure([like[kernel] for _, kernel in self._workers])
        states = zip(self._workers, jax.tree.unflatten(nesting, arrays), strict=True)
        return [target.devices.replicated(state) for (target, _), state in states]

    def _step(self, chain: int, state: object, iteration: int) -> Transition:
        random = np.random.default_rng([self.seed, chain, iteration + 1])
        move = self._workers[chain][1].step(state, random, iteration)
        if not float(_largest(move.position)) < LARGEST_VALUE:
            culprit = self.sampler.culprit
            setting = getattr(self.sampler, culprit, None)
            raise DivergenceError(
                f"chain {chain + 1} diverged in iteration {iteration + 1}; lower {culprit}"
                + (f" (now {setting:g})" if setting else " by setting it, to 0.001 for a start")
            )
        return move

    def _keep(self, moves: list[Transition], run: Run, store: Store) -> None:
        for chain, ((target, _), move) in enumerate(zip(self._workers, moves, strict=True)):
            store.keep((self.kept(run) - 1) * len(moves) + chain, target.values(move.position))
        stats = [{"diverging": move.diverged, **move.stats} for move in moves]
        for name in stats[0]:
            run.stats.setdefault(name, []).append(np.array([one[name] for one in stats], float))


@compiled
def _largest(position: Values) -> Array:
    return jnp.array([jnp.abs(z).max(initial=0) for z in position.values()]).max()
