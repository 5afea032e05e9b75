"""Moving batches to a torch device while the one before is in use."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

T = TypeVar("T")
# Applies a function to every array of a batch, and gives a new batch.
Mapper = Callable[[T, Callable[[Any], Any]], T]


def one_ahead(batches: Iterator[T], mapped: Mapper[T], device: torch.device) -> Iterator[T]:
    tensors = (mapped(batch, torch.as_tensor) for batch in batches)
    if device.type == "cpu":
        return tensors
    if device.type in ("cuda", "xpu"):
        return _on_a_side_stream(tensors, mapped, device, getattr(torch, device.type))
    # A copy that did not block could still be reading memory that the next batch reuses.
    return _delayed(mapped(batch, lambda tensor: tensor.to(device)) for batch in tensors)


def _delayed(items: Iterator[T]) -> Iterator[T]:
    """Yield each item only once the next has been made."""
    waiting: list[T] = []
    for item in items:
        waiting.append(item)
        if len(waiting) > 1:
            yield waiting.pop(0)
    yield from waiting


def _on_a_side_stream(
    batches: Iterator[T], mapped: Mapper[T], device: torch.device, backend: Any
) -> Iterator[T]:
    side = backend.Stream(device)

    def start(batch: T) -> tuple[T, Any]:
        # torch keeps pinned memory alive until a copy from it has finished.
        with backend.stream(side):
            moved = mapped(batch, lambda tensor: tensor.pin_memory().to(device, non_blocking=True))
        return moved, side.record_event()

    def claim(tensor: torch.Tensor) -> torch.Tensor:
        # Or the side stream could reuse the memory while the model still reads it.
        tensor.record_stream(backend.current_stream(device))
        return tensor

    for batch, copied in _delayed(map(start, batches)):
        backend.current_stream(device).wait_event(copied)
        yield mapped(batch, claim)
