"""Edges as a sparse matrix: torch's own, or torch-sparse's `SparseTensor`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch_geometric.typing import SparseTensor


def is_sparse(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.layout != torch.strided
    return isinstance(value, SparseTensor)


def positions(matrix: Any) -> torch.Tensor:
    """[2, entries]: the row and the column of each, in the order of its values."""
    if not isinstance(matrix, torch.Tensor):
        return torch.stack(matrix.coo()[:2])
    if matrix.layout == torch.sparse_csr:
        return torch.stack([_expanded(matrix.crow_indices()), matrix.col_indices()])
    if matrix.layout == torch.sparse_csc:
        return torch.stack([matrix.row_indices(), _expanded(matrix.ccol_indices())])
    if matrix.layout != torch.sparse_coo:
        raise ValueError(f"a matrix of edges cannot have the layout {matrix.layout}")
    return matrix._indices()


def _expanded(offsets: torch.Tensor) -> torch.Tensor:
    return torch.repeat_interleave(offsets.diff())


def like(whole: Any, entries: torch.Tensor, ids: torch.Tensor | None, shape: Sequence[int]) -> Any:
    """A matrix of the kind of `whole`, with its values number `ids` at these `entries`."""
    if not isinstance(whole, torch.Tensor):
        values = whole.storage.value()
        rows, columns = entries.to(whole.device())
        taken = None if values is None or ids is None else values[ids.to(values.device)]
        return SparseTensor(row=rows, col=columns, value=taken, sparse_sizes=tuple(shape))
    values = whole._values() if whole.layout == torch.sparse_coo else whole.values()
    if ids is None:
        taken = values.new_ones(entries.shape[1], *values.shape[1:])
    else:
        taken = values[ids.to(values.device)]
    size = (*shape, *values.shape[1:])
    matrix = torch.sparse_coo_tensor(entries.to(whole.device), taken, size, check_invariants=False)
    return matrix.coalesce().to_sparse(layout=whole.layout)
