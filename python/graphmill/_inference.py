"""Exact inference for a user's own torch layers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphmill._batch import Batch
from graphmill._dataset import Dataset, as_dataset
from graphmill._ingest import arguments_of_pyg
from graphmill._loader import Loader


def layerwise_inference(
    layers: Sequence[Callable[..., Any]],
    data: Any,
    x: Any = None,
    *,
    activation: Callable[[Any], Any] | None = None,
    batch_size: int = 4096,
    device: Any = "cpu",
) -> Any:
    """Run `layers` over all nodes with every neighbour, one layer at a time, without gradients.

    Only one batch is on `device` at a time; each layer's output is gathered on the CPU. Put your
    model in evaluation mode first.

    Args:
        layers: Each is called as `layer((x_sources, x_destinations), edge_index)`, as PyG's
            bipartite layers are. On a typed graph it is `layer(x_dict, edge_index_dict)`, as for
            `HeteroConv`, and returns a dict.
        data: A `Dataset`, a path for `graphmill.open`, or a PyG object.
        x: The input, a tensor or a dict of them by node type; by default the features of `data`.
        activation: Applied after every layer but the last.

    Returns:
        The last layer's output for every node; on a typed graph, a dict by node type.
    """
    import torch

    if hasattr(data, "node_stores"):
        # Only the edges are copied: labels need not be classes, nor features float32.
        arrays = arguments_of_pyg(data)
        data, x = (
            Dataset.from_arrays(arrays["edge_index"], num_nodes=arrays["num_nodes"]),
            arrays.get("x") if x is None else x,
        )
    dataset = as_dataset(data)
    dataset._need_whole("layerwise_inference")
    if dataset._clock is not None:
        raise ValueError("on a graph with times each example sees its own past; use a Loader")
    is_typed, first_type = dataset._is_typed, dataset.node_types[0]
    tables = x if x is None or isinstance(x, Mapping) else {first_type: x}
    tables = tables and {name: torch.as_tensor(it) for name, it in tables.items() if it is not None}
    for name, table in (tables or {}).items():
        if len(table) != dataset.num_nodes(name):
            raise ValueError(
                f"x has {len(table)} rows for {dataset.num_nodes(name)} {name!r} nodes"
            )

    def output(layer: Callable[..., Any], batch: Batch, node_type: str) -> Any:
        [block] = batch.blocks
        nodes = block.n_id if is_typed else {first_type: block.n_id}
        if tables is None:
            inputs = batch.x if is_typed else {first_type: batch.x}
        else:
            inputs = {
                name: table[nodes[name].to(table.device)].to(device)
                for name, table in tables.items()
            }
        if is_typed:
            return layer(inputs, block.edge_index).get(node_type)
        if inputs[first_type] is None:
            raise ValueError("the data set has no features; give x")
        return layer((inputs[first_type], inputs[first_type][: block.num_dst]), block.edge_index)

    with torch.no_grad():
        for number, layer in enumerate(layers, 1):
            results: dict[str, torch.Tensor] = {}
            for name in dataset.node_types:
                first = 0
                for batch in Loader(
                    dataset,
                    [-1],
                    node_type=name,
                    batch_size=batch_size,
                    features=tables is None,
                    device=device,
                    seed=0,
                ):
                    if (rows := output(layer, batch, name)) is None:
                        break  # The layer gives nothing for this type.
                    rows = rows[: batch.batch_size]
                    rows = activation(rows) if activation and number < len(layers) else rows
                    if first == 0:
                        results[name] = torch.empty(
                            dataset.num_nodes(name), *rows.shape[1:], dtype=rows.dtype
                        )
                    results[name][first : first + len(rows)] = rows
                    first += len(rows)
            tables = results
    return tables if is_typed or tables is None else tables[first_type]
