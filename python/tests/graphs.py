"""Seeded random graphs, with self-loops, repeated edges and isolated nodes; and their batches."""

import torch
from torch_geometric.data import Data, HeteroData

COUNTS = {"paper": 40, "author": 25, "tag": 6}
RELATIONS = {
    ("paper", "cites", "paper"): 90,
    ("author", "writes", "paper"): 70,
    ("paper", "rev_writes", "author"): 60,
    ("tag", "marks", "paper"): 30,
}

# The fields with a row for each input of a batch. They point only at seed nodes, in their order.
OF_INPUTS = {"input_id", "seed_time", "src_index", "dst_pos_index", "dst_neg_index"}
OF_INPUTS |= {"edge_label_index", "edge_label", "edge_label_time"}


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


def canonical(batch):
    """Every field, with the rows of each hop sorted, since their order there is arbitrary."""
    fields, (nodes, edges) = {}, stores(batch)

    def sorting(keys, counts):
        hops = (
            torch.arange(len(counts)).repeat_interleave(torch.tensor(counts)).tolist()
            if counts
            else [0] * len(keys)
        )
        return torch.tensor(
            sorted(range(len(keys)), key=lambda at: (hops[at], keys[at])), dtype=torch.int64
        )

    names = {
        name: it.n_id + 1000 * (it.batch if "batch" in it else 0) for name, it in nodes.items()
    }
    orders = {
        name: sorting(it.tolist(), nodes[name].get("num_sampled_nodes"))
        for name, it in names.items()
    }
    for relation, store in edges.items():
        if "edge_index" not in store:
            continue
        ends = torch.stack([names[relation[2 * end]][store.edge_index[end]] for end in (0, 1)], 1)
        keys = torch.cat([ends, store.e_id[:, None]], 1) if "e_id" in store else ends
        orders[relation] = sorting(keys.tolist(), store.get("num_sampled_edges"))
        fields[relation, "ends"] = (store.edge_index.dtype, ends[orders[relation]].tolist())
    for name, store in (nodes | edges).items():
        for key, value in store.to_dict().items():
            if key in OF_INPUTS:
                fields[name, key] = (value.dtype, value.shape, value.tolist())
                continue
            is_of_edges = key.startswith(("edge_", "e_id"))
            if key == "edge_index" or (is_of_edges != (name in edges) and torch.is_tensor(value)):
                continue
            if torch.is_tensor(value):
                rows = value[orders[name]]
                value = (value.dtype, rows.shape, rows.tolist())
            fields[name, key] = value
    return fields
