"""pleatctl set, with no daemon to ask."""

import os
import subprocess

from support.paths import PLEATCTL


def test_set_changes_the_file_that_the_daemon_then_reads(make_daemon):
    daemon = make_daemon()
    file = daemon.folder / "config.xml"
    file.write_text("<config>\n  <!-- Room 4 -->\n  <team v='7'/>\n  <slot id='0' type='CPU'/>\n</config>\n")

    assert daemon.ctl("set", "machine-name", "desk 4").stdout == f"Saved in {file}\n"
    daemon.ctl("set", "team", "--default")
    daemon.ctl("set", "checkpoint=9", "--slot", 0, "--config", file)
    before = file.read_text()
    assert "team" in daemon.ctl("set", "team", "many", check=False).stderr and file.read_text() == before

    daemon.start().status()
    asked = (["machine-name"], ["team"], ["checkpoint", "--slot", 0])
    assert [daemon.ctl("get", *words).stdout.strip() for words in asked] == ["desk 4", "0", "9"]
    assert "<!-- Room 4 -->" in before


def test_set_makes_no_file_where_nobody_pointed(tmp_path):
    environment = os.environ | {"PLEAT_DATA_DIRECTORY": str(tmp_path / "absent")}

    done = subprocess.run(
        [PLEATCTL, "set", "user", "Ada"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert done.returncode == 1 and "no config.xml was found" in done.stderr and not list(tmp_path.iterdir())
