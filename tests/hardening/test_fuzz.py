"""Every public call, on awkward data and bad options: a sound result or a clear error."""

import dataclasses
import inspect
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastmix
from fastmix import (
    classify,
    cluster,
    datasets,
    differential,
    fdr,
    mixture,
    preprocess,
    steps,
    survival,
    validation,
)
from tests.support import seeds

SOURCE = Path(fastmix.__file__).parent
FLAWS = [
    "none",
    "ties",
    "constant column",
    "constant",
    "duplicate columns",
    "duplicate rows",
    "gaps",
    "empty column",
    "empty row",
    "infinity",
    "outlier",
    "separated",
]
SCALES = [1, 1, 1, 1e-300, 1e-160, 1e-30, 1e30, 1e160, 1e300]
BAD_VALUES = [
    -1,
    0,
    0.5,
    1e300,
    np.nan,
    np.inf,
    "x",
    None,
    True,
    [],
    [1, 2],
    {},
    np.ones((2, 2)),
    10**12,
]


@st.composite
def problems(draw):
    n = draw(st.sampled_from([0, 1, 2, 3, 5, 17, 24, 24, 33]))
    p = draw(st.sampled_from([0, 1, 2, 4, 4, 9, 70]))
    rng, flaw = np.random.default_rng(draw(seeds)), draw(st.sampled_from(FLAWS))
    y = np.arange(n) % draw(st.sampled_from([1, 2, 2, 2, 3]))
    X = rng.uniform(0.1, 0.9, (n, p))
    edits = {
        "ties": lambda: np.copyto(X, X.round()),
        "constant column": lambda: X[:, :1].fill(0.3),
        "constant": lambda: X.fill(0.3),
        "duplicate columns": lambda: np.copyto(X, X[:, np.arange(p) // 2]),
        "duplicate rows": lambda: np.copyto(X, X[np.arange(n) % 2]),
        "gaps": lambda: np.putmask(X, rng.random(X.shape) < 0.3, np.nan),
        "empty column": lambda: X[:, :1].fill(np.nan),
        "empty row": lambda: X[:1].fill(np.nan),
        "infinity": lambda: X[-1:, -1:].fill(np.inf),
        "outlier": lambda: X[:1, :1].fill(1e7),
        "separated": lambda: np.copyto(X[:, :1], y[:, None]),
    }
    edits.get(flaw, tuple)()
    X *= draw(st.sampled_from(SCALES))
    with np.errstate(all="ignore"):
        X = draw(
            st.sampled_from(
                [
                    X,
                    X,
                    X,
                    X + 1e9,
                    X.astype("f4"),
                    X.astype(">f2"),
                    (9 * X).astype("u1"),
                    X > 0.5,
                    X[::-1, ::-1],
                    np.asfortranarray(X),
                    np.broadcast_to(X[:1], (n, p)),
                ]
            )
        )
    X = draw(st.sampled_from([X] * 12 + [X.T, X.ravel(), X[None], X.astype(str), None]))
    time = draw(st.sampled_from([rng.exponential(size=n), np.arange(n) % 3, np.ones(n)]))
    return X, y, time, rng.random(n) < draw(st.sampled_from([0.1, 0.7, 1]))


def _column(X):
    return X[:, 0] if np.ndim(X) == 2 and X.shape[1] else X


def _parameters(X, *tail):
    p = np.shape(X)[-1] if np.ndim(X) else 1
    return (
        [0.5, 0.5],
        np.outer([0.2, 0.7], np.ones(p)),
        *(np.ones((2, p, *shape)) for shape in tail),
    )


def _arguments(function, X, y, time, event):
    """For the parameters that have no default."""
    known = {
        "X": X,
        "red": X,
        "time": time,
        "event": event,
        "by": y,
        "groups": y,
        "clusters": y,
        "p": _column(X),
        "risk": _column(X),
    }
    known |= {"y": np.c_[time, event] if function is survival.estimate_concordance else y}
    known |= dict(
        zip(("weights", "means", "covariances", "loadings"), _parameters(X, (), (1,)), strict=True)
    )
    known |= {
        "uniquenesses": known["covariances"],
        "offsets": known["means"],
        "scale": known["covariances"][0],
        "centre": known["means"][0],
        "errors": [1, 1],
        "priors": [0.5, 0.5],
    }
    known |= {
        "responsibilities": np.eye(3)[y],
        "permutations": [np.arange(len(y))[::-1]],
        "grid": {"n_components": [1, 2]},
    }
    known["estimator"] = {validation: classify.SVMRFE(), survival: survival.SupervisedPCA(2)}.get(
        inspect.getmodule(function) and getattr(fastmix, function.__module__.split(".")[1]),
        mixture.GaussianMixture(),
    )
    return {
        name: known[name]
        for name, parameter in inspect.signature(function).parameters.items()
        if (parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD)
        or name in ("y", "p")
    }


# Small, so that the run is quick. Calls that are not here use their defaults.
BRIEF = {
    "n_permutations": 30,
    "n_bootstrap": 19,
    "n_references": 19,
    "n_splits": 1,
    "max_clusters": 2,
    "min_size": 2,
    "n_components": 2,
    "n_clusters": 2,
    "rng": 0,
    "random_state": 0,
}
EXTRA = {
    "e_step": {"covariance_type": "diag"},
    "em_step": {"covariance_type": "diag"},
    "bootstrap_lrt": {"n_bootstrap": 2},
    "EmmixGene": {"threshold": 1, "n_init": 1},
    "simulate_study": {"n_samples": 9, "n_features": 20},
}
MODULES = (preprocess, differential, fdr, mixture, cluster, classify, validation, survival, steps)
CALLS = [
    member
    for module in MODULES
    for member in (getattr(module, name) for name in module.__all__)
    if (inspect.isfunction(member) or hasattr(member, "fit"))
    and member is not preprocess.join_studies
] + [datasets.simulate_study]
# A large count of these is a long job, not a bad option.
COUNTS = (
    "n_permutations",
    "n_bootstrap",
    "n_references",
    "n_splits",
    "n_repeats",
    "n_shuffles",
    "n_resamples",
    "max_iter",
    "n_init",
    "degree",
)
METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")


def _run(call, options, X, y, time, event):
    if inspect.isfunction(call):
        result = call(**_arguments(call, X, y, time, event) | options)
        if hasattr(result, "to_frame"):
            repr(result), result._repr_html_()
        return [result]
    model, batch = call(**options), {"batch": y} if call is preprocess.BatchAdjuster else {}
    model.fit(X, np.c_[time, event] if hasattr(model, "n_genes") else y, **batch)
    return [model, *(getattr(model, name)(X, **batch) for name in METHODS if hasattr(model, name))]


# Where the docs say that NaN stands for something.
MAY_BE_NAN = {
    "class_error",
    "cv_class_error_",
    "sample_error",
    "statistic_three",
    "median_interval",
    "curves",
    "risk",
}


def _unexplained_nan(value, name=""):
    if name.startswith("_") or name in MAY_BE_NAN:
        return []
    if isinstance(value, (float, np.ndarray)):
        return [name] if np.asarray(value).dtype.kind == "f" and np.isnan(value).any() else []
    if isinstance(value, (list, tuple)):
        return [found for item in value for found in _unexplained_nan(item, name)]
    if not (dataclasses.is_dataclass(value) or hasattr(value, "fit")):
        return []
    fields = {
        key: item
        for key, item in vars(value).items()
        if dataclasses.is_dataclass(value) or key.endswith("_")
    }
    if "status" in fields:  # a feature that has a reason needs no number
        ok = fields["status"] == "ok"
        fields = {
            key: item[ok]
            for key, item in fields.items()
            if np.shape(item)[:1] == ok.shape and key not in ("mean", "variance", "fdr")
        }
    return [found for key, item in fields.items() for found in _unexplained_nan(item, key)]


def check(call, options, problem):
    X, kept = problem[0], np.copy(problem[0])
    accepted = inspect.signature(call).parameters
    options = (
        {name: value for name, value in BRIEF.items() if name in accepted}
        | EXTRA.get(call.__name__, {})
        | options
    )
    failure = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # ours; a RuntimeWarning is still an error
        try:
            outcome = _run(call, options, *problem)
        except (ValueError, TypeError, MemoryError) as error:
            failure = error
    assert_array_equal(X, kept)
    if failure is not None:
        # A clear error is one that we raised on purpose, and not one that escaped from a library.
        frame = inspect.getinnerframes(failure.__traceback__)[-1]
        if SOURCE not in Path(frame.filename).parents or "raise " not in frame.code_context[0]:
            raise failure
    elif not (
        call.__module__.split(".")[1] in ("preprocess", "fdr")
        and np.isnan(np.asarray(X, float)).any()
    ):
        assert _unexplained_nan(outcome) == []


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
@given(problem=problems())
def test_awkward_data(call, problem):
    check(call, {}, problem)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_bad_options(call):
    rng = np.random.default_rng(0)
    y = np.arange(24) % 2
    problem = rng.uniform(0.1, 0.5, (24, 4)) + 0.4 * y[:, None], y, rng.exponential(size=24), y >= 0
    escaped = []
    for name, parameter in inspect.signature(call).parameters.items():
        for value in BAD_VALUES if parameter.kind != parameter.VAR_KEYWORD else ():
            try:
                if not (name in COUNTS and value is BAD_VALUES[-1]):
                    check(call, {name: value}, problem)
            except Exception as error:
                escaped.append(f"{name}={value!r}: {error!r:.90}")
    assert escaped == []


STUDY = datasets.simulate_study(30, 40, effect=5, n_changed=15, rng=0)
Y, FOLLOW_UP = STUDY.y, (STUDY.time, STUDY.event)


def _partition(model):
    return lambda X: (labels := model.fit(X, Y).predict(X)) == labels[0]


FREE_OF_UNITS = {
    "t_test": lambda X: differential.t_test(X, Y).pvalue,
    "moderated_t": lambda X: differential.moderated_t(X, Y, trend=True).pvalue,
    "permutation_test": lambda X: (
        differential.permutation_test(X, Y, n_permutations=99, rng=0).maxt_pvalue
    ),
    "sam": lambda X: differential.sam(X, Y, n_permutations=99, rng=0).qvalue,
    "cox": lambda X: survival.cox(X[:, :2], *FOLLOW_UP).pvalue,
    "cox_screen": lambda X: survival.cox_screen(X, *FOLLOW_UP).pvalue,
    "cure_model": lambda X: survival.cure_model(*FOLLOW_UP, X[:, 0]).log_likelihood,
    "PLSCox": lambda X: survival.PLSCox(5, 2).fit(X, np.transpose(FOLLOW_UP)).predict(X),
    "standardize": preprocess.standardize,
    "standardize genes": lambda X: preprocess.standardize(X, by="genes"),
    "BatchAdjuster": lambda X: preprocess.BatchAdjuster().fit_transform(X, batch=Y) / X[0, 0],
    "glog": lambda X: preprocess.GeneralizedLog().fit(X).c_ / X[0, 0],
    "fit_columns": lambda X: mixture.fit_columns(X, rng=0).predict(X),
    "screen_genes": lambda X: cluster.screen_genes(X, rng=0).support,
    "hierarchical": lambda X: cluster.hierarchical(X).labels(3),
    "euclidean": lambda X: cluster.hierarchical(X, metric="euclidean").labels(3),
    "gap_statistic": lambda X: cluster.gap_statistic(X, max_clusters=3, n_references=3, rng=0).gap,
    "centroids": _partition(classify.ShrunkenCentroidsCV(random_state=0)),
    "Fisher": _partition(classify.FisherDiscriminant()),
    "forward selection": _partition(classify.FisherDiscriminant(3)),
    "vote": _partition(classify.WeightedVote()),
    "rbf": _partition(classify.SupportVectorClassifier(kernel="rbf")),
    "k-means": _partition(cluster.KMeans(2, random_state=0)),
    "diagonal": _partition(mixture.GaussianMixture(2, covariance_type="diag", random_state=0)),
    "factors": _partition(mixture.FactorMixture(2, random_state=0)),
    "repeated": _partition(mixture.RepeatedMixture(2, np.arange(40) // 2, random_state=0)),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FREE_OF_UNITS)
def test_any_scale_gives_the_same_answer_or_is_refused(name):
    job, X = FREE_OF_UNITS[name], STUDY.X.round(2)
    expected, refused = job(X), {}
    for power in (-1025, -1000, -700, -520, -480, -400, 400, 480, 520, 700, 1015):
        try:
            assert_allclose(job(X * 2.0**power), expected, rtol=1e-4, atol=1e-6, err_msg=str(power))
        except ValueError as error:
            refused[power] = "Rescale it" in str(error)
    assert all(refused.values())
    assert not refused.keys() & {-400, 400}
