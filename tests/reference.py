"""The equations as plain loops in float64, sharing no code with the package."""

import numpy as np


def symmetric(pair_values, n):
    matrix, k = np.zeros((n, n)), 0
    for i in range(n):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = pair_values[k]
            k += 1
    return matrix


def histories(ratings):
    """For each user, {item: standardised rating}."""
    values = 1.1 * (ratings.values - ratings.values.mean()) / ratings.values.std()
    result = [{} for _ in range(ratings.n_users)]
    for user, item, value in zip(ratings.users, ratings.items, values, strict=True):
        result[user][int(item)] = value
    return result


class Paper:
    """The weighted-mean model with similarity `s` on some ratings."""

    def __init__(self, ratings, s, kappa, tanh=False):
        self.s, self.kappa, self.tanh = s, kappa, tanh
        rated = histories(ratings)
        self.means = [np.mean([h[i] for h in rated if i in h]) for i in range(ratings.n_items)]
        self.centred = [{i: r - self.means[i] for i, r in h.items()} for h in rated]
        everything = [r for h in self.centred for r in h.values()]
        self.middle = (max(everything) + min(everything)) / 2
        self.half = max(everything) - self.middle

    def estimate(self, history, i, k=None):
        others = sorted((j for j in history if j != i), key=lambda j: -self.s[i, j])[:k]
        denominator = self.kappa + sum(abs(self.s[i, j]) for j in others)
        return sum(self.s[i, j] * history[j] for j in others) / denominator, denominator

    def response(self, estimate):
        """The expected centred rating and its slope."""
        if not self.tanh:
            return estimate, 1.0
        squashed = np.tanh((estimate - self.middle) / self.half)
        return self.middle + self.half * squashed, 1 - squashed**2

    def half_squared_error(self):
        return 0.5 * sum(
            (r - self.response(self.estimate(history, i)[0])[0]) ** 2
            for history in self.centred
            for i, r in history.items()
        )

    def gradient(self, authors):
        """Of `half_squared_error` with respect to each s_ij = s_ji."""
        gradient = np.zeros_like(self.s)
        for history in self.centred:
            for i, r in history.items():
                estimate, denominator = self.estimate(history, i)
                expected, slope = self.response(estimate)
                for j in history.keys() - {i}:
                    top = history[j] - (0 if authors else estimate * np.sign(self.s[i, j]))
                    gradient[i, j] -= (r - expected) * slope * top / denominator
        return gradient + gradient.T


class Process:
    """gp-nbm with times, tags and years at some `values` of its latents, by dense matrices."""

    def __init__(self, problem, values):
        model = problem.model
        f = {name: np.float64(array) for name, array in problem.features.items()}
        v = {name: np.float64(array) for name, array in values.items()}
        layers = {layer.name: layer for layer in model.layers}
        self.phi = {
            name: np.exp(v[f"{name}.log_weight"]) if layer.learn_weight else layer.weight
            for name, layer in layers.items()
        }
        descriptors, audience = f["item/descriptors"], model.mean.implicit

        def vectors(name):
            basis = layers[name].basis
            growth = np.exp(basis.own_slope * (f["item/popularity"] - 1))
            own = basis.own * growth[:, None] * v[f"item/{name}.own"]
            return own + basis.shared * descriptors @ v[f"{name}.shared"]

        def regression(name):
            return descriptors @ v[name][1:] + 0.5 * v[name][0]

        mean, p, q = model.mean, vectors("taste"), vectors("taste-near")
        self.offset = mean.own * v["item/mean.own"] + mean.shared * regression("mean.shared")
        self.implicit = (
            mean.implicit_shared * regression("implicit.shared")
            + mean.implicit_taste * p @ v["implicit.taste"]
            + mean.implicit_near * q @ v["implicit.near"]
        )
        self.loadings, self.centre = f[audience.loadings_key], f[audience.mean_profile_key]
        popularity, (year, dated) = f["item/popularity"], f["item/year"].T
        log_noise = v["noise.slope"] * popularity + model.noise.item_spread * v["item/noise.own"]
        self.noise = np.exp(log_noise - v["noise.log_precision"]) / model.noise.precision
        e, tags = f[audience.key] @ f[audience.key].T, f["item/tags32"] @ f["item/tags32"].T
        alike = np.exp(-((popularity[:, None] - popularity) ** 2) / 4)
        matrices = {
            "user": 1.0,
            "audience": e,
            "audience-near": np.exp(6 * (e - 1)),
            "popularity": alike,
            "niche": alike * np.exp(2 * (e - 1)),
            "taste": p @ p.T,
            "taste-near": 1 / (1 + ((q[:, None] - q) ** 2).sum(-1)),
            "tags": np.exp(2 * (tags - 1)),
            "year": np.outer(dated, dated) * np.exp(-abs(year[:, None] - year) / 10),
        }
        self.seconds = {"minute": 60, "session": 1200, "days": 172_800}
        self.seconds["drift"] = f["rating-time.span"]
        self.usual = {name: f[layers[name].constraint.usual_key] for name in self.seconds}
        self.amplitude = np.exp(model.noise.amplitude_spread * v["item/noise.amplitude"])
        self.s = sum(self.phi[name] * matrices[name] for name in layers.keys() - self.seconds)

    def mean(self, i, rated):
        others = [j for j in rated if j != i]
        if not others:
            return self.offset[i]
        profile = self.loadings[others].sum(axis=0) / len(others) ** (2 / 3) - self.centre
        return self.offset[i] + profile @ self.implicit[i]

    def covariance(self, items, times):
        gaps = np.nan_to_num(abs(times[:, None] - times), nan=np.inf)
        np.fill_diagonal(gaps, 0)
        s, untimed = self.s[np.ix_(items, items)], np.outer(np.isnan(times), np.isnan(times))
        for name, tau in self.seconds.items():
            close = np.exp(-((gaps / tau) ** 2) / 2 if name == "drift" else -gaps / tau)
            s = s + self.phi[name] * np.where(untimed & (gaps > 0), self.usual[name], close)
        s *= np.outer(self.amplitude[items], self.amplitude[items])
        return s + np.diag(self.noise[items] + 1e-4 * np.diag(s))

    def condition(self, i, rated, y, times, when, degrees):
        """The mean and variance of a rating of item i, and how many ratings they rest on."""
        keep = np.array(rated) != i
        others = list(np.array(rated)[keep])
        k = self.covariance([*others, i], np.append(times[keep], [*times[~keep], when][0]))
        residuals = y[keep] - [self.mean(j, others) for j in others]
        weights = np.linalg.solve(k[:-1, :-1], k[:-1, -1])
        distance = residuals @ np.linalg.solve(k[:-1, :-1], residuals)
        spread = (degrees + distance) / (degrees + len(others) - 2)
        variance = spread * (k[-1, -1] - weights @ k[:-1, -1])
        return self.mean(i, others) + weights @ residuals, variance, len(others)
