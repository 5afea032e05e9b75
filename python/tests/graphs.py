"""Seeded random graphs, with self-loops, repeated edges and isolated nodes."""

import torch
from torch_geometric.data import Data, HeteroData

COUNTS = {"paper": 40, "author": 25, "tag": 6}
RELATIONS = {
    ("paper", "cites", "paper"): 90,
    ("author", "writes", "paper"): 70,
    ("paper", "rev_writes", "author"): 60,
    ("tag", "marks", "paper"): 30,
}


def _fill_nodes(store, count):
    store.x = torch.randn(count, 3)
    store.y = torch.randint(3, (count,))
    store.half = torch.randn(count, 2, 2).to(torch.bfloat16)
    store.flag = torch.rand(count) < 0.5
    store.time = torch.randperm(count) * 100 // count


def _fill_edges(store, sources, destinations, edges):
    store.edge_index = torch.stack(
        [torch.randint(sources, (edges,)), torch.randint(destinations, (edges,))]
    )
    store.edge_attr = torch.randn(edges, 2, dtype=torch.float64)
    store.edge_weight = torch.rand(edges) + 0.1
    store.edge_time = torch.randperm(edges) * 100 // min(edges, 100)


def random_graph(seed, typed):
    torch.manual_seed(seed)
    if not typed:
        data = Data(name="random")
        _fill_nodes(data, 50)
        _fill_edges(data, 50, 50, 150)
        return data
    data = HeteroData(name="random")
    for name, count in COUNTS.items():
        _fill_nodes(data[name], count)
    for relation, edges in RELATIONS.items():
        _fill_edges(data[relation], COUNTS[relation[0]], COUNTS[relation[2]], edges)
    return data


def small(*edges, nodes, **attributes):
    edge_index = torch.tensor(edges, dtype=torch.int64).view(-1, 2).t()
    return Data(edge_index=edge_index, num_nodes=nodes, **attributes)


def stores(data):
    """Node stores by type and edge stores by relation, for either kind of graph."""
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    return {"paper": data}, {("paper", "cites", "paper"): data}


def seeds_of(data, nodes):
    return ("paper", nodes) if isinstance(data, HeteroData) else nodes
