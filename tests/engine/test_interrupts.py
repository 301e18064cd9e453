"""Ctrl-C reaches the caller and leaves no search running, whichever line it lands on."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import polars_tensor as pt

CELLS = pl.DataFrame(np.argwhere(np.random.default_rng(0).random((2, 6, 5)) < 0.7), list("sab"))
#: It has 2^40 patterns, so its search is still running wherever the interrupt lands.
CROWN = pl.DataFrame(
    [(i, j) for i in range(40) for j in range(40) if i != j], list("ab"), orient="row"
)
PACKAGE = Path(pt.__file__).parent
WATCHED = (
    str(PACKAGE / "engine"),
    *(str(PACKAGE / "kernel" / n) for n in ("native", "search", "problem")),
)


def endless():
    with pytest.raises(pt.SearchStopped):
        pt.closed_patterns(CROWN, threads=2, timeout=0.01)


def in_segments():
    pt.closed_patterns(CELLS, epsilon=1, min_size=3, per="s", threads=2)


def interrupt_a_new_line(call, tried):
    """Interrupt the call at its first line that is not among those tried. False if there is none.

    Raising from a tracer is what a signal's handler does.
    """
    n_tried = len(tried)

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(WATCHED):
            return None
        if event == "line" and (line := (frame.f_code.co_filename, frame.f_lineno)) not in tried:
            tried.append(line)
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt as caught:
        caught.cycle = caught  # as a notebook keeps it, until the collector finds it
        return True
    finally:
        sys.settrace(before)
    assert len(tried) == n_tried, f"the interrupt at {tried[-1]} was lost"
    return False


@pytest.mark.kernel  # so that the sanitizer sees any use of freed memory
@pytest.mark.parametrize("call", [endless, in_segments])
def test_an_interrupt_at_any_line(call):
    tried = []
    with ThreadPoolExecutor(1) as thread:  # the main thread would hand the search to another
        while thread.submit(interrupt_a_new_line, call, tried).result():
            pass
    gc.collect()
    assert len(tried) > 100


def test_a_notice_from_the_search_points_at_the_callers_line():
    with pytest.warns(pt.TensorNotice) as seen:
        pt.closed_patterns(pl.DataFrame({"a": [1], "b": [2]}), symmetric=("a", "b"))
    assert {notice.filename for notice in seen} == {__file__}
