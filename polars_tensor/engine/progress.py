"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from polars_tensor.core.control import Control

_SLOW_SECONDS = 2


@contextmanager
def progress_bar(control: Control, noun: str) -> Iterator[Callable[[float, int], None]]:
    """Yield a function that shows the share done and the number found, on stderr."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if control.progress is None else control.progress):
        yield lambda share, found: None
        return

    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # tqdm's monitor thread would outlive the search

    with Bar(
        total=1.0,
        desc=f"0 {noun}",
        bar_format="{desc} |{bar}| about {percentage:.0f}% in {elapsed}",
        delay=0 if control.progress else _SLOW_SECONDS,
        leave=bool(control.progress),
        miniters=0,
    ) as bar:

        def show(share: float, found: int) -> None:
            bar.set_description_str(f"{found:,} {noun}", refresh=False)
            bar.update(min(max(share, bar.n), 1.0) - bar.n)

        yield show
