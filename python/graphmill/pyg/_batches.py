"""A sampler's output into a `Data` or `HeteroData`, with the fields that both loaders give it."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from graphmill.pyg._attributes import Attribute, Gatherer, Slot
from graphmill.pyg._graph import Graph, Subgraph
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput


class Gathered(NamedTuple):
    """Rows that were taken ahead of their batch."""

    ids: torch.Tensor
    """Those of their nodes or edges. A transform may put others in the output."""
    rows: torch.Tensor

    def are_of(self, ids: torch.Tensor | None) -> bool:
        return ids is self.ids or (ids is not None and torch.equal(ids, self.ids))


class FromEpoch(NamedTuple):
    """What a sampler's output carries as its `from_epoch`, if a pass over a loader has made it."""

    attributes: list[Attribute]
    """As they were when the pass began."""
    gathered: dict[Slot, Gathered]
    loss_weight: float | None


def listed(graph: Graph, field: Any, names: list[Any], default: Any = None) -> list[Any]:
    """A field of an output, as a list with an entry for each node type or relation in `names`."""
    if field is None:
        return [default] * len(names)
    return [field.get(name, default) for name in names] if graph.is_typed else [field]


def _stacked(sources: torch.Tensor, destinations: torch.Tensor) -> torch.Tensor:
    """Without a copy, if they are the two rows of one tensor already."""
    whole = sources._base
    if whole is None or whole.shape != (2, len(sources)):
        return torch.stack([sources, destinations])
    are_its_rows = sources.is_set_to(whole[0]) and destinations.is_set_to(whole[1])
    return whole if are_its_rows else torch.stack([sources, destinations])


def subgraph_of(graph: Graph, out: Any, permutation: Any) -> Subgraph:
    """PyG's own sampler numbers edges in its sorted order, which a `permutation` undoes."""
    if not isinstance(out, HeteroSamplerOutput if graph.is_typed else SamplerOutput):
        raise TypeError(f"the sampler gave a {type(out).__name__}, which does not suit the data")
    nothing = torch.empty(0, dtype=torch.int64)
    sources = listed(graph, out.row, graph.relations, nothing)
    destinations = listed(graph, out.col, graph.relations, nothing)
    edge_ids = listed(graph, out.edge, graph.relations, None if out.edge is None else nothing)
    orders = listed(graph, permutation, graph.relations)
    for number, (ids, order) in enumerate(zip(edge_ids, orders, strict=True)):
        if ids is not None and order is not None:
            edge_ids[number] = order[ids.long()]
    nodes = listed(graph, out.node, graph.node_types, nothing)
    return Subgraph(nodes, list(map(_stacked, sources, destinations)), edge_ids)


def batch_of(graph: Graph, out: Any, permutation: Any, gatherer: Gatherer, custom_cls: Any) -> Any:
    subgraph = subgraph_of(graph, out, permutation)
    batch = graph.bare_batch(subgraph, custom_cls)
    stores = {"nodes": graph.node_stores(batch), "edges": graph.edge_stores(batch)}
    ids: dict[str, Any] = {"nodes": subgraph.nodes, "edges": subgraph.edge_ids}
    from_epoch = getattr(out, "from_epoch", None) or FromEpoch(graph.attributes(), {}, None)
    gathered = from_epoch.gathered
    for attribute in from_epoch.attributes:
        slot = attribute.slot
        own_ids = ids[slot.rows_of][slot.number]
        rows: Any
        if slot in gathered and gathered[slot].are_of(own_ids):
            rows = gathered[slot].rows
        elif graph.is_part and attribute.is_features:
            raise ValueError("on parts, the nodes of a sampler's output cannot be changed")
        else:
            rows = None if own_ids is None else attribute.select(own_ids, gatherer)
        stores[slot.rows_of][slot.number][slot.key] = rows

    owners = listed(graph, out.batch, graph.node_types)
    node_counts = listed(graph, out.num_sampled_nodes, graph.node_types)
    for number, store in enumerate(stores["nodes"]):
        if "n_id" not in store:
            store.n_id = subgraph.nodes[number]
        # As in PyG, a typed graph keeps a `batch` of its own, and another loses it.
        if owners[number] is not None or not graph.is_typed:
            store.batch = owners[number]
        store.num_sampled_nodes = node_counts[number]

    edge_counts = listed(graph, out.num_sampled_edges, graph.relations)
    original_sources = listed(graph, getattr(out, "orig_row", None), graph.relations)
    original_destinations = listed(graph, getattr(out, "orig_col", None), graph.relations)
    for number, store in enumerate(stores["edges"]):
        if "e_id" not in store:
            store.e_id = subgraph.edge_ids[number]
        store.num_sampled_edges = edge_counts[number]
        if original_sources[number] is not None:
            ends = [original_sources[number], original_destinations[number]]
            store._orig_edge_index = torch.stack(ends)
    if from_epoch.loss_weight is not None:
        batch.loss_weight = from_epoch.loss_weight
    return batch
