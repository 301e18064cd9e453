"""Running a job under a cap on CPU time, which other work on the machine does not use up."""

import signal
import time

POLL_SECONDS = 0.05


class OutOfTime(BaseException):
    """Like KeyboardInterrupt, it passes through the job's own handlers."""


def run_capped(cap, job, *args, **kwargs):
    """The job's result and its CPU seconds, or None and the cap."""
    start = time.process_time()

    # A CPU timer would be simpler, but while one runs Linux rounds `process_time` to its ticks.
    def poll(*_):
        if time.process_time() - start > cap:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise OutOfTime

    previous = signal.signal(signal.SIGALRM, poll)
    try:
        signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
        result = job(*args, **kwargs)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except OutOfTime:
        return None, cap
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    seconds = time.process_time() - start
    return (result, seconds) if seconds <= cap else (None, cap)
