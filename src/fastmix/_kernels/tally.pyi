from fastmix._core.typing import Array, Floats, Indices
from fastmix._kernels.null_statistics import NullStatistics
from fastmix._kernels.rank_table import RankTable

def count(
    null: NullStatistics,
    features: Indices,
    signs: tuple[float, float],
    thresholds: Floats,
    extreme: Array,
    defined: Array,
    ranks: RankTable | None = None,
    histogram: Array | None = None,
    positions: Indices | None = None,
) -> Array | None: ...
def add_ranks(ranks: RankTable, values: Floats, histogram: Array) -> None: ...
