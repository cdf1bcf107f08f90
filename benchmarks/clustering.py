"""t mixtures, acceleration, default fits, model choice and EMMIX-GENE."""

import contextlib
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy import special
from scipy.cluster.hierarchy import linkage

from benchmarks.data import blobs, colon_or_similar, size
from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix.cluster import EmmixGene, KMeans, gap_statistic, hierarchical, screen_genes
from fastmix.mixture import GaussianMixture, StudentMixture, bootstrap_lrt


def _student(n, d, g):
    X = blobs(n, d, g, apart=2)[0] / np.sqrt(np.random.default_rng(0).chisquare(9, (n, 1)) / 9)
    options = {"max_iter": 20, "random_state": 0, "init_params": "k-means++"}

    def peer(tol=1e-300, max_iter=20):
        from studenttmixture import EMStudentMixture

        model = EMStudentMixture(
            g, tol=tol, max_iter=max_iter, fixed_df=False, init_type="k++", n_init=1
        )
        with contextlib.redirect_stdout(None):
            model.fit(X)
        return model

    def no_worse(*_):
        """The peer discards a fit that has not converged, so compare the best maxima."""
        ours, theirs = StudentMixture(g, n_init=10, random_state=0).fit(X), peer(1e-6, 1000)
        assert ours.score(X) > theirs.score(X) - 1e-5

    run = partial(StudentMixture(g, tol=0, accelerate=False, **options).fit, X)
    return Case(
        f"t mixture, {size(X)}, g = {g}, 20 steps",
        run,
        [Peer("studenttmixture", peer, no_worse, 12)],
    )


def _acceleration(n, d, g):
    X = blobs(n, d, g, apart=0.4)[0]
    model = partial(GaussianMixture, g, init_params="kmeans", random_state=0)

    def no_worse(ours, plain):
        assert ours.log_likelihood_ > plain.log_likelihood_ - 0.01

    peer = Peer("our plain EM", partial(model(accelerate=False).fit, X), no_worse, 3)
    return Case(f"Accelerated EM, overlapping, {size(X)}, g = {g}", partial(model().fit, X), [peer])


def numpy_t_mixtures(X, g, n_starts, n_steps=300):
    """The best log-likelihood of each gene: EM on all at once, each leaving when it converges."""
    rng, best = np.random.default_rng(0), np.full(X.shape[1], -np.inf)
    for _ in range(n_starts):
        x, live = X.T.copy(), np.arange(X.shape[1])
        means = np.quantile(x, np.sort(rng.random(g)), axis=1)[:, :, None]
        variances, weights, df = (np.full(means.shape, value) for value in (0.5, 1 / g, 4.0))
        last = np.full(len(x), -np.inf)
        for step in range(n_steps):
            squares = (x - means) ** 2
            ratio = 1 + squares / (variances * df)
            logs = np.log(ratio)
            norms = special.gammaln((df + 1) / 2) - special.gammaln(df / 2)
            tau = np.exp(
                norms + np.log(weights / np.sqrt(np.pi * df * variances)) - (df + 1) / 2 * logs
            )
            density = tau.sum(axis=0)
            total = np.log(density).sum(axis=1)
            sound = variances.min(axis=0)[:, 0] > 1e-8
            done = (total - last < 1e-4) | ~sound | (step == n_steps - 1)
            best[live[done & sound]] = np.maximum(best[live], total)[done & sound]
            tau /= density
            mass, shares = tau.sum(axis=2, keepdims=True), tau / ratio * (1 + 1 / df)
            weighted = shares.sum(axis=2, keepdims=True)
            means, weights = (shares * x).sum(axis=2, keepdims=True) / weighted, mass / x.shape[1]
            variances = np.maximum(
                (shares * (x - means) ** 2).sum(axis=2, keepdims=True) / mass, 1e-9
            )
            target = ((tau * logs).sum(axis=2, keepdims=True) + weighted) / mass - 1
            target += np.log(df / 2) - special.digamma((df + 1) / 2)
            for _ in range(2):
                df = (df * (np.log(df / 2) - special.digamma(df / 2)) / target).clip(1, 200)
            x, live, last = x[~done], live[~done], total[~done]
            means, variances, weights, df = (a[:, ~done] for a in (means, variances, weights, df))
            if len(live) == 0:
                break
    return best


def _screen(quick):
    X = colon_or_similar(quick)[0]

    def numpy_screen():
        return 2 * (numpy_t_mixtures(X, 2, 8) - numpy_t_mixtures(X, 1, 1))

    def no_lower(ours, theirs):
        statistic = getattr(ours, "screen_", ours).statistic
        assert statistic.mean() >= theirs.clip(0).mean()
        assert np.mean(statistic < theirs - 0.1) < 0.1

    yield Case(
        f"Gene screen, {size(X)}",
        partial(screen_genes, X, rng=0),
        [Peer("NumPy", numpy_screen, no_lower, 25)],
    )
    whole = partial(EmmixGene(2, random_state=0).fit, X)
    yield Case(
        f"EMMIX-GENE, {size(X)}", whole, [Peer("the NumPy screen", numpy_screen, no_lower, 10)]
    )


def _scikit_learn_test(X, count, **options):
    from sklearn.mixture import GaussianMixture

    def statistic(values):
        one, two = (GaussianMixture(g, random_state=0, **options).fit(values) for g in (1, 2))
        return 2 * len(values) * (two.score(values) - one.score(values)), one

    observed, null = statistic(X)
    rng = np.random.RandomState(0)
    draws = (null.set_params(random_state=rng).sample(len(X))[0] for _ in range(count))
    return (1 + sum(statistic(values)[0] >= observed for values in draws)) / (1 + count)


def _bootstrap(count):
    X = blobs(500, 5, 2)[0]

    def same(ours, theirs):
        assert ours.pvalue == theirs

    loose = {"tol": 1e-3, "reg_covar": 1e-6}
    for label, ours, theirs in [
        ("scikit-learn's settings", loose, loose),
        ("our defaults", {}, {"tol": 2e-6, "max_iter": 10_000}),
    ]:
        run = partial(bootstrap_lrt, GaussianMixture(**ours), X, n_bootstrap=count, rng=0)
        peer = Peer(
            "scikit-learn, one start", partial(_scikit_learn_test, X, count, **theirs), same, 20
        )
        yield Case(f"Bootstrap test, {size(X)} x {count}, {label}", run, [peer])


def _partitions(quick):
    def scikit_learn(X):
        from sklearn.cluster import KMeans

        return KMeans(8, n_init=10, random_state=0).fit(X)

    def as_tight(ours, theirs):
        assert ours.inertia_ < 1.01 * theirs.inertia_

    for n, d in [(300, 4)] if quick else [(100_000, 10), (200, 5000), (300, 4)]:
        X = blobs(n, d, 8, apart=2)[0]
        peer = Peer("scikit-learn", partial(scikit_learn, X), as_tight)
        yield Case(
            f"k-means, {size(X)}, 10 starts",
            partial(KMeans(8, tol=1e-4, random_state=0).fit, X),
            [peer],
        )
    for n, d in [(60, 50)] if quick else [(200, 20_000), (3000, 100)]:
        X = blobs(n, d, 4)[0]
        peer = Peer(
            "SciPy",
            partial(linkage, X, "average", "correlation"),
            lambda a, b: assert_allclose(a.linkage, b, atol=1e-9),
        )
        yield Case(f"Hierarchical, {size(X)}", partial(hierarchical, X), [peer])
    X = blobs(100 if quick else 500, 10, 3, apart=2)[0]
    code = "clusGap(t(X), kmeans, 8, 50, d.power=2, verbose=FALSE, nstart=10, iter.max=99)$Tab[, 3]"
    peer = Peer(
        "R's cluster",
        partial(run_r, "cluster", code, X=X),
        lambda a, b: assert_allclose(a.gap, b, atol=0.06),
    )
    yield Case(f"Gap statistic, {size(X)}", partial(gap_statistic, X, rng=0), [peer])


def cases(quick):
    yield _student(*((500, 3, 2) if quick else (50_000, 10, 5)))
    yield _acceleration(*((1000, 2, 2) if quick else (20_000, 4, 3)))
    yield from _screen(quick)
    yield from _bootstrap(9 if quick else 99)
    yield from _partitions(quick)
