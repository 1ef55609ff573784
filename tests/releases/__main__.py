"""Writes the fixtures again, with the released programs."""

import contextlib
import json
import tempfile
from pathlib import Path

from releases import fixtures, interface
from releases.versions import FIXTURES, released

with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
    fixtures.make(stack, Path(scratch, "made"))
    names = interface.survey(stack, Path(scratch, "surveyed"), released())
    (FIXTURES / "interface.json").write_text(json.dumps(names, default=sorted, indent=1) + "\n")
