"""Tests wait for conditions, never for set times."""

import time

PATIENCE_S = 150


def wait_until(condition, what="", patience=PATIENCE_S, pause_s=0.03):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(pause_s)
    return value
