"""Between users' arrays and tensors, and the plain bytes that the native module moves."""

import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Relation: TypeAlias = tuple[str, str, str]

# NumPy has no bfloat16, so its bits go as uint16.
STORED_TYPES = {"f32": np.float32, "f16": np.float16, "bf16": np.uint16}


def is_tensor(value: object) -> bool:
    """Tell without importing torch, which need not be installed."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_bfloat16(value: Any) -> bool:
    return is_tensor(value) and value.dtype == sys.modules["torch"].bfloat16


def _array_of_tensor(tensor: Any) -> Array:
    if hasattr(tensor, "as_tensor"):  # PyG's EdgeIndex, whose dense form is a whole matrix.
        tensor = tensor.as_tensor()
    tensor = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
    if is_bfloat16(tensor):
        tensor = tensor.float()
    # Not `tensor.numpy()`, after which torch would never again resize the user's tensor.
    torch = sys.modules["torch"]
    if tensor.dtype == torch.bool:
        return np.from_dlpack(tensor.view(torch.uint8)).view(np.bool_)
    return np.from_dlpack(tensor)


def as_array(value: Any) -> Array:
    """Share the memory of `value` where NumPy can.

    torch is free to move a tensor's memory later, so what comes of one must not outlive the call
    that the user made.
    """
    if is_tensor(value):
        return _array_of_tensor(value)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def as_bytes(array: Array) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def integers(value: Any, name: str, narrow: bool = False) -> Array:
    """A contiguous int64 array; with `narrow`, int32 is left as it is."""
    array = as_array(value)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return np.require(
        array, np.int32 if narrow and array.dtype == np.int32 else np.int64, ["C", "A"]
    )


def edge_pairs(value: Any, name: str) -> Array:
    """The array of sources over destinations."""
    array = as_array(value)
    if array.size and (array.ndim != 2 or len(array) != 2):
        raise ValueError(f"{name} must have the shape [2, edges], not {list(array.shape)}")
    return integers(array, name, narrow=True) if array.size else np.empty((2, 0), np.int64)


def is_mask_of_numbers(array: Array, count: int) -> bool:
    """Whether `array` has a 0 or a 1 for each of `count` nodes, held as a number."""
    # Of one or two nodes, 0 and 1 are all the ids that there are.
    if count <= 2 or array.shape != (count,) or array.dtype.kind not in "iuf":
        return False
    return bool(((array == 0) | (array == 1)).all())


def node_list(value: Any, count: int, name: str) -> tuple[NDArray[np.int64], bool]:
    """The nodes that `value` selects out of `count`, and whether it was a mask."""
    array = as_array(value)
    array = array[:, 0] if array.shape[1:] == (1,) else array  # As `mask.nonzero()` gives them.
    if array.ndim != 1:
        raise ValueError(
            f"{name} must be a list of nodes or a mask, not of shape {list(array.shape)}"
        )
    if is_mask_of_numbers(array, count):
        raise ValueError(
            f"{name} looks like a mask of 0 and 1 held as {array.dtype}, and numbers are read as "
            "node ids; make it boolean, with .bool() or .astype(bool)"
        )
    if array.dtype != np.bool_:
        return integers(array, name), False
    if len(array) != count:
        raise ValueError(f"{name} is a mask of {len(array)} nodes, and there are {count}")
    return np.flatnonzero(array), True


def as_targets(labels: Array) -> Array:
    """Some stored labels as losses take them: classes as int64, and all others as float32."""
    return labels.astype(np.int64 if labels.dtype == np.int32 else np.float32)


def whole_number(value: Any, name: str, least: int, most: int = 2**63 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"{name} must be {bound}, not {number}")
    return number


def table_array(table: tuple[Bytes, str, int]) -> Array:
    """Features that NumPy can compute with: bfloat16 becomes float32, and the others stay."""
    raw, stored_type, width = table
    array: Array = raw.view(STORED_TYPES[stored_type]).reshape(-1, width)
    return (array.astype(np.uint32) << 16).view(np.float32) if stored_type == "bf16" else array


def as_tensor(raw: Bytes, dtype: Any, shape: Sequence[int]) -> Any:
    """A torch tensor over the same memory."""
    import torch

    # A view between types needs a unit stride, which an empty array may not have.
    return (
        torch.from_numpy(raw).view(dtype).view(shape)
        if raw.size
        else torch.empty(shape, dtype=dtype)
    )
