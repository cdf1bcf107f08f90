"""Each public call at three sizes and through each way in, on shapes that nothing is tuned to."""

from functools import cache, partial

from sklearn.pipeline import make_pipeline

from benchmarks.call_table import SHAPES, calls
from benchmarks.data import layouts
from benchmarks.harness import Case, Peer


def _ours(call, X, data, in_pipeline=False):
    if not hasattr(call.ours, "fit"):
        return partial(call.ours, X, data)
    transforms = type(call.ours).__module__.startswith("fastmix.preprocess")
    model = make_pipeline(call.ours) if in_pipeline else call.ours
    return partial(model.fit_transform if transforms else model.fit, X, data.y)


@cache
def _data(shape, size):
    return SHAPES[shape][size]()


def cases(quick):
    for call in calls():
        for size in ["tiny"] if quick else SHAPES[call.shape]:
            data = _data(call.shape, size)
            data = data._replace(X=call.change(data.X))
            check = call.check and partial(lambda f, d, a, b: f(a, b, d), call.check, data)
            runs = {size: (_ours(call, data.X, data), partial(call.peer, data.X, data), check)}
            if size == ("tiny" if quick else "usual"):
                for way, X in layouts(data.X):
                    runs[way] = _ours(call, X, data), partial(call.peer, X, data), None
                if hasattr(call.ours, "fit"):
                    runs["pipeline"] = _ours(call, data.X, data, True), runs[size][1], None
            for way, (ours, theirs, check) in runs.items():
                if quick and way != size:
                    theirs = tuple  # only our side needs to be seen to run
                peer = Peer(call.peer_name, theirs, check, call.target)
                yield Case(f"{call.name}: {way}", ours, [peer], is_brief=True)
