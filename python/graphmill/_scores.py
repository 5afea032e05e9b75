"""The scores of a trained model."""

from collections.abc import Mapping
from typing import Any


class Scores(dict[str, Any]):
    """A dict of `metric`, `valid` and `test`. After `runs=N` those are means, and it also has
    `runs`, `valid_std` and `test_std`.

    Attributes:
        baseline: The test score of a predictor that gives every node the same answer.
        by_metric: The test score under each metric that suits the task.
    """

    def __init__(self, done_line: Mapping[str, Any]) -> None:
        super().__init__(done_line)
        self.pop("event", None)
        self.baseline: float | None = self.pop("baseline", None)
        self.by_metric: dict[str, float] = self.pop("scores", {})
