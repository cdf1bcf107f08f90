"""Forward selection of genes for Fisher's rule, by cross-validated error."""

import numpy as np

from fastmix._core.folds import Split
from fastmix._core.limits import require_memory
from fastmix._core.per_sample import Labels
from fastmix._core.progress import counted
from fastmix._core.typing import Array, Floats, Indices
from fastmix._kernels.forward import score_candidates

_SPENT = 1e-9  # what the chosen genes leave, of a unit norm, in a gene that adds nothing


def _unit_columns(values: Array) -> Floats:
    """Centred, with unit norm, and padded with zeros to whole vectors."""
    n, p = values.shape
    padded = np.zeros((n, -(-p // 8) * 8))
    columns = np.subtract(values, values[0], out=padded[:, :p], dtype=np.float64)
    columns -= columns.mean(axis=0)
    columns /= np.maximum(np.sqrt(np.einsum("ij,ij->j", columns, columns)), 1e-300)
    return padded


def forward_order(
    values: Array,
    labels: Labels,
    priors: Floats | None,
    splits: list[Split],
    n_genes: int,
    progress: bool | None,
) -> Indices:
    """Each gene in turn is the one that most lowers the held-out errors; wide margins break ties.

    Once the training sets have no degree of freedom left, the rest follow the last step's order.
    """
    (n, p), g = values.shape, len(labels.classes)
    require_memory(
        p * (3 * n + len(splits) * (g + 3)), "Forward selection", "Filter the genes first."
    )
    X = _unit_columns(values)
    counts = np.array([np.bincount(train, minlength=n) for train, _ in splits], np.float64)
    members = counts[:, None] * (labels.codes == np.arange(g)[:, None])
    sizes = members.sum(axis=2)
    averages = members / np.maximum(sizes, 1)[:, :, None]
    df = np.maximum(sizes.sum(axis=1) - (sizes > 0).sum(axis=1), 1)
    means = (averages.reshape(-1, n) @ X).reshape(len(splits), g, -1)
    squares = counts @ X**2 - np.einsum("fk,fkj,fkj->fj", sizes, means, means)

    rows = np.concatenate([test for _, test in splits])
    fold_of = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    bounds = fold_of.searchsorted(np.arange(len(splits) + 1))
    truth = labels.codes[rows].astype(np.intp)
    with np.errstate(divide="ignore"):
        scores = np.log(sizes if priors is None else priors * (sizes > 0))[fold_of]
    residuals, losses = X[rows], np.empty(X.shape[1])
    slopes, last, last_means = np.zeros(squares.shape), np.zeros(len(rows)), np.zeros(sizes.shape)
    n_steps = min(n_genes, int(df.min()))
    # The chosen genes, orthonormal within classes in each fold: as they are, and centred there.
    directions, within = np.zeros((2, len(splits), n_steps, n))
    chosen: list[int] = []
    is_open = np.append(X[:, :p].any(axis=0), np.zeros(X.shape[1] - p, bool))
    for step in counted(range(n_steps), progress, "genes"):
        score_candidates(
            residuals, bounds, truth, scores, means, squares, df, slopes, last, last_means, losses
        )
        if step:
            is_open &= squares.min(axis=0) > _SPENT
        if not is_open.any():
            break
        gene = int(np.where(is_open, losses, np.inf).argmin())
        chosen.append(gene)
        is_open[gene] = False
        direction = X[:, gene] - np.einsum(
            "fs,fsn->fn", within[:, :step] @ X[:, gene], directions[:, :step]
        )
        directions[:, step] = direction = direction / np.sqrt(np.maximum(squares[:, [gene]], 1e-10))
        last, last_means = direction[fold_of, rows], np.einsum("fkn,fn->fk", averages, direction)
        within[:, step] = (direction - last_means[:, labels.codes]) * counts
        slopes = within[:, step] @ X
        scores -= df[fold_of, None] / 2 * (last[:, None] - last_means[fold_of]) ** 2
    losses[chosen] = np.arange(-len(chosen), 0) - 1
    return losses[:p].argsort(kind="stable")[:n_genes]
