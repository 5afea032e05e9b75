"""Imports PyG, or says how to get it. Modules that need PyG import this first."""

try:
    import torch

    # PyG up to 2.8.1 passes two small classes to `torch.jit.script` as it is imported, and torch
    # 2.16 no longer has that function. They work as they are, so it is lent for that moment only.
    _is_lent = not hasattr(torch.jit, "script")
    if _is_lent:
        vars(torch.jit)["script"] = lambda definition: definition
    try:
        import torch_geometric  # noqa: F401
    finally:
        if _is_lent:
            del vars(torch.jit)["script"]
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        f"{missing}; this needs: pip install torch torch_geometric", name=missing.name
    ) from None
