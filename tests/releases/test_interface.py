"""A program that follows the released version's manual goes on working."""

import json

import pytest

from releases import interface
from releases.versions import FIXTURES, today

RELEASED = json.loads((FIXTURES / "interface.json").read_text())


def test_every_released_name_is_still_there(tmp_path, stack):
    now = interface.survey(stack, tmp_path, today())

    assert now.keys() == RELEASED.keys() and all(RELEASED.values())
    assert {kind: gone for kind, names in RELEASED.items() if (gone := set(names) - now[kind])} == {}


@pytest.mark.parametrize("program", ["pleatctl", "pleat-server"])
def test_every_released_flag_is_still_taken(program):
    refused = set()
    for command, flag in (name.split() for name in RELEASED[program] if " " in name):
        done = today().run(program, command, flag, "1", "--no-such-flag", check=False)
        assert done.returncode == 2, (command, flag)
        if f"unexpected argument '{flag}'" in done.stderr:
            refused.add(f"{command} {flag}")
    assert refused == set()
