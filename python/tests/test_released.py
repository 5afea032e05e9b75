"""A program written against an earlier release still finds every name, and can make every call.

Each release has a folder in `released`. It holds a stub for each public module, and
`keywords.json`, which has the keywords that a `**` parameter took, with values for each. A new
release adds a folder. The earlier ones are never edited to make them pass.
"""

import dataclasses
import functools
import importlib
import inspect
import json
import runpy
from pathlib import Path

import graphmill
import pytest
import torch
from graphmill.pyg import NeighborLoader
from torch_geometric.data import Data

RELEASED = Path(__file__).with_name("released")
STUB = "released_stub"
Parameter = inspect.Parameter
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def broken_calls(old_function, new_function):
    """Yield each way in which a call of the old function would fail or change with the new."""
    old = inspect.signature(old_function).parameters
    new = inspect.signature(new_function).parameters
    for position, (name, was) in enumerate(old.items()):
        now = new.get(name)
        if was.kind in VARIADIC:
            if all(other.kind != was.kind for other in new.values()):
                yield f"no longer takes {was}"
        elif now is None:
            yield f"has lost {name}"
        elif now.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"has made {name} {now.kind.description}"
        elif was.kind in POSITIONAL and list(new).index(name) != position:
            yield f"has moved {name}"
        elif was.default is not Parameter.empty and now.default != was.default:
            yield f"has changed the default of {name}"
    for name, now in new.items():
        if name not in old and now.kind not in VARIADIC and now.default is Parameter.empty:
            yield f"now needs {name}"


def broken_member(old_class, new_class, name):
    """Yield what is no longer true of a method or a property."""
    old = inspect.getattr_static(old_class, name)
    new = inspect.getattr_static(new_class, name, None)
    if new is None:
        yield "is gone"
    elif isinstance(old, property):
        if not isinstance(new, property | functools.cached_property):
            yield "is no longer a property"
    elif type(new) is not type(old):
        yield f"is no longer a {type(old).__name__}"
    else:
        yield from broken_calls(getattr(old_class, name), getattr(new_class, name))


def broken_class(old, new):
    for base in old.__bases__:
        if not issubclass(new, base):
            yield f"no longer derives from {base.__name__}"
    # The fields of a dataclass are compared as the parameters of its `__init__`.
    if dataclasses.is_dataclass(old) and not dataclasses.is_dataclass(new):
        yield "is no longer a dataclass"
    for name, member in vars(old).items():
        if inspect.isfunction(member) or isinstance(member, property | classmethod):
            yield from (f"{name} {problem}" for problem in broken_member(old, new, name))


def broken_names(stub, module):
    """Yield what `module` no longer offers of the file `stub`."""
    released = runpy.run_path(str(stub), run_name=STUB)
    for name in released.get("__annotations__", {}):
        if not hasattr(module, name):
            yield f"{name} is gone"
    for name, old in released.items():
        if getattr(old, "__module__", None) != STUB:
            continue
        if name not in module.__all__:
            yield f"{name} is not in __all__"
            continue
        compare = broken_class if inspect.isclass(old) else broken_calls
        yield from (f"{name} {problem}" for problem in compare(old, getattr(module, name)))


def keywords_of(function):
    """The keywords that any release took in the `**` of `function`, each with its values."""
    return [
        pytest.param(keyword, values, id=f"{path.parent.name}-{keyword}")
        for path in sorted(RELEASED.glob("*/keywords.json"))
        for keyword, values in json.loads(path.read_text()).get(function, {}).items()
    ]


def train_without_starting(folder, **options):
    """`train` reads its keywords first, and then stops at a configuration that is not there."""
    with pytest.raises(FileNotFoundError, match=r"absent\.toml"):
        graphmill.train("demo", config=folder / "absent.toml", progress=False, **options)


@pytest.mark.parametrize(
    "stub", sorted(RELEASED.glob("*/*.pyi")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_module_keeps_its_released_names_and_signatures(stub):
    assert list(broken_names(stub, importlib.import_module(stub.stem))) == []


@pytest.mark.parametrize(("keyword", "values"), keywords_of("train"))
def test_train_takes_a_released_keyword(keyword, values, tmp_path):
    for value in values:
        train_without_starting(tmp_path, **{keyword: value})


@pytest.mark.parametrize(("keyword", "values"), keywords_of("NeighborLoader"))
def test_the_neighbor_loader_takes_a_released_keyword(keyword, values):
    data = Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=2)
    for value in values:
        assert len(NeighborLoader(data, [1], **{keyword: value})) == 2


def test_there_is_a_release_to_compare_with():
    assert list(RELEASED.glob("*/*.pyi"))
    assert keywords_of("train")
    assert keywords_of("NeighborLoader")


@pytest.mark.parametrize(
    "options", [{"gone": 1}, {"model": "gone"}, {"features_on": "gone"}, {"device": "gone"}]
)
def test_a_keyword_or_a_value_that_train_lost_would_be_noticed(options, tmp_path):
    with pytest.raises((TypeError, ValueError), match="gone"):
        train_without_starting(tmp_path, **options)


@pytest.mark.parametrize(
    ("new_function", "complaints"),
    [
        (lambda a, b=1, c=2, *, d=3, **more: 0, []),
        (lambda a, b=1, **more: 0, ["has lost c"]),
        (lambda a, b=1, *, c=2: 0, ["no longer takes **others"]),
        (lambda a, *, b=1, c=2, **others: 0, ["has made b keyword-only"]),
        (lambda a, d=3, b=1, *, c=2, **others: 0, ["has moved b"]),
        (lambda a, b=0, *, c=2, **others: 0, ["has changed the default of b"]),
        (lambda a, b=1, *, c=2, d, **others: 0, ["now needs d"]),
    ],
)
def test_a_changed_signature_would_be_noticed(new_function, complaints):
    assert list(broken_calls(lambda a, b=1, *, c=2, **others: 0, new_function)) == complaints
