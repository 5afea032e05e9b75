"""Showing the library's events, on a terminal, in a notebook or in a log."""

import json
import sys
import time
import warnings

REDRAW_SECONDS = 0.1
BAR_WIDTH = 24


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Progress:
    """An observer for native calls. Use it in a `with`, which clears its last bar."""

    def __init__(self, shows_notes: bool = True, shows_bars: bool = True) -> None:
        # A notebook redraws a line after a carriage return too, but paints standard error red.
        in_notebook = _is_in_notebook()
        self._out = sys.stdout if in_notebook else sys.stderr
        self._shows_notes = shows_notes
        self._shows_bars = shows_bars and (in_notebook or self._out.isatty())
        self._stage, self._started, self._done_at_start = "", 0.0, 0
        self._drawn_at, self._drawn_width = time.monotonic(), 0
        self.seeds: list[int] = []

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def __call__(self, line: str) -> None:
        event = json.loads(line)
        match event["event"]:
            case "progress":
                self._advance(event["stage"], event["done"], event["total"], event["loss"])
            case "warning":
                self._draw("")
                warnings.warn(event["text"], stacklevel=3)
            case "note":
                self._print(event["text"])
            case "run":
                self.seeds.append(event["seed"])
            case "step":
                # These lines come only when they were asked for, so they are never hidden.
                self._print_always(
                    f"step {event['step']:>4}  loss {event['loss']:.4f}  "
                    f"train {_score(event['train'])}  {event['seconds']:.3f} s"
                )
            case "epoch":
                test = f"test {event['test']:.4f}  " if "test" in event else ""
                self._print(
                    f"epoch {event['epoch']:>3}  loss {event['loss']:.4f}  "
                    f"train {_score(event['train'])}  valid {_score(event['valid'])}  "
                    f"{test}{event['seconds']:.2f} s"
                )

    def _print(self, text: str) -> None:
        if self._shows_notes:
            self._print_always(text)

    def _print_always(self, text: str) -> None:
        self._draw("")
        print(text, file=self._out, flush=True)

    def _draw(self, text: str) -> None:
        if text or self._drawn_width:
            print(
                f"\r{text:<{self._drawn_width}}",
                end="" if text else "\r",
                file=self._out,
                flush=True,
            )
            self._drawn_width = len(text)

    def _advance(self, stage: str, done: int, total: int, loss: float | None) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._started, self._done_at_start = stage, now, done
        if (
            not self._shows_bars
            or now - self._drawn_at < REDRAW_SECONDS
            or done <= self._done_at_start
        ):
            return
        self._drawn_at, rate = now, (done - self._done_at_start) / max(now - self._started, 1e-9)
        bar = "=" * (BAR_WIDTH * done // total)
        count = (
            f"{done / total:.0%}"
            if loss is None
            else f"{done}/{total}  loss {loss:.4f}  {rate:.1f} batches/s"
        )
        self._draw(f"{stage} [{bar:<{BAR_WIDTH}}] {count}  {(total - done) / rate:.0f} s left")
