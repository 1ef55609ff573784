"""The three real programs, with real OpenMM."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import mdtraj
import numpy
from support import drivers, systems, v8
from support.core import CORE_ARCHIVE
from support.daemon import is_alive, slim_tar
from support.paths import PLEATCTL
from support.projects import add_water, assert_whole
from support.server import Server
from support.waiting import wait_until

# Several seconds of steps, so that a test can act in mid-unit.
LONG = 6000


def test_three_generations_chain_over_https_into_one_trajectory(tmp_path, stack, make_daemon):
    tls = v8.tls_files(tmp_path)
    lab = stack.enter_context(Server(tmp_path / "server", tls=tls))
    lab.publish(CORE_ARCHIVE)
    add_water(lab.start(), gens=3)
    daemon = make_daemon(lab, own_key=True, tls_ca_file=tls[0], user="Zoë")

    daemon.fold(3)

    (positions,) = assert_whole(lab, gens=3)
    # A generation that did not start from the last one's end would show as a leap.
    moves = numpy.abs(numpy.diff(positions, axis=0))
    moves = numpy.median(numpy.linalg.norm(moves, axis=2), axis=1)
    assert 0 < moves.max() < 2 * numpy.median(moves)
    log = (daemon.folder / "log.txt").read_text()
    assert re.findall(r"WU\d\d:FS00:0x50:Project: 1 \(Run 0, Clone 0, Gen (\d)\)", log) == ["0", "1", "2"]
    assert log.count("Digital signatures verified") == log.count("FINISHED_UNIT (100 = 0x64)") == 3
    assert log.count("Downloading core") == log.count("passed its self-test") == 1
    assert list((daemon.folder / "work").iterdir()) == []
    assert (daemon.folder / "client-key.pem").stat().st_mode & 0o077 == 0


def test_clones_go_their_own_ways_and_max_units_is_kept(lab, make_daemon):
    add_water(lab, clones=2)
    daemon = make_daemon(lab)

    daemon.fold(1)
    assert lab.status() == {"waiting": 1, "running": 0, "done": 1, "failed": 0}
    daemon.fold(1)

    first, second = assert_whole(lab, clones=2)
    assert numpy.abs(first[0] - second[0]).max() > 0.005
    assert daemon.log().count("Downloading core") == daemon.log().count("passed its self-test") == 1


def test_the_estimate_of_the_points_keeps_to_the_labs_cap_on_the_bonus(lab, make_daemon):
    add_water(lab, 100_000, credit=12345, timeout=10**6, deadline=10**7)
    daemon = make_daemon(lab).start()

    (unit,) = wait_until(lambda: [unit for unit in daemon.status()["units"] if unit["points_per_day"]])

    assert unit["credit_estimate"] == 5 * 12345


def test_pause_finish_and_sigterm_lose_no_step(lab, make_daemon):
    add_water(lab, LONG, gens=2)
    daemon = make_daemon(lab).start()
    daemon.wait_for_step()

    daemon.ctl("pause")
    daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED")
    paused_at = daemon.status()["units"][0]["step"]
    assert not is_alive(daemon.core_pid())
    assert daemon.stop() == 0
    assert "paused by user" in daemon.start().wait_for_slot(lambda slot: slot["status"] == "PAUSED")["reason"]

    daemon.ctl("unpause", 0)
    reached = daemon.wait_for_step(paused_at + 1)["step"]
    assert daemon.stop() == 0
    daemon.start(exit_when_done=True).wait_for_slot(lambda slot: slot["status"] == "RUNNING")
    daemon.ctl("finish")

    assert daemon.wait() == 0
    start, after_pause, after_restart = daemon.first_steps()
    assert (start, after_pause) == (0, paused_at) and after_restart >= reached
    assert lab.status() == {"waiting": 1, "running": 0, "done": 1, "failed": 0}


def test_another_client_continues_a_unit_that_is_handed_back(lab, make_daemon):
    add_water(lab, LONG)
    first = make_daemon(lab, "first").start()
    reached = first.wait_for_step(LONG // 4)["step"]

    first.ctl("pause")
    first.ctl("hand-back", "00")
    wait_until(lambda: not first.status()["units"])
    second = make_daemon(lab, "second")
    second.fold()

    assert reached <= second.first_steps()[0] < LONG
    assert_whole(lab, LONG)


def test_a_unit_that_blows_up_is_returned_as_failed_and_the_slot_carries_on(lab, make_daemon):
    system, state = systems.water_box_parts()
    unstable = systems.write_unit(lab.folder / "unstable", system, systems.langevin(step_ps=0.5), state, 50)
    lab.add_project(unstable, id=2, max_failures=1)
    daemon = make_daemon(lab).start(max_units=1, exit_when_done=True)

    wait_until(lambda: lab.status(2)["failed"])
    add_water(lab)
    daemon.ctl("unpause", check=False)

    assert daemon.wait() == 0
    assert_whole(lab)
    assert re.search(r"passed its self-test\n.*Too many errors, failing", daemon.log())
    assert "Project: 2" in next(daemon.folder.glob("failed/*/logfile_01.txt")).read_text()


def test_a_new_core_serves_new_units_and_the_old_one_is_removed_once_unused(tmp_path, lab, make_daemon):
    add_water(lab, LONG)
    daemon = make_daemon(lab).start(max_units=2, exit_when_done=True)
    daemon.wait_for_step()
    daemon.ctl("pause")
    (old,) = (daemon.folder / "cores").iterdir()
    subprocess.run(["tar", "xf", slim_tar()], cwd=tmp_path, check=True)
    newer = (tmp_path / slim_tar().stem).rename(tmp_path / "pleat-core-99.0.0-slim")
    manifest = newer / "core.json"
    manifest.write_text(re.sub(r'"version": ?"[^"]*"', '"version": "99.0.0"', manifest.read_text()))
    subprocess.run(["tar", "cf", f"{newer.name}.tar", "--format=ustar", newer.name], cwd=tmp_path, check=True)
    lab.publish(f"{newer}.tar")
    add_water(lab, id=2)

    daemon.ctl("unpause")

    assert daemon.wait() == 0
    used = re.findall(r"Running FahCore: \S*/cores/([^/]*)/", daemon.log())
    assert used[:2] == [old.name] * 2 and used[2].startswith(newer.name)
    assert [core.name for core in (daemon.folder / "cores").iterdir()] == [used[2]]


def test_the_whole_path_runs_on_opencl(lab, make_daemon):
    lab.add_project(systems.write_unit(lab.folder / "droplet", *systems.KINDS["langevin"](), steps=50))
    environment = {"OCL_ICD_VENDORS": drivers.POCL_VENDORS, "CUDA_VISIBLE_DEVICES": ""}
    daemon = make_daemon(lab, env=environment, gpu=True, opencl_cpu_devices=True)

    daemon.fold()

    assert ":0x50:  Using OpenCL" in daemon.log()
    assert_whole(lab)


def test_a_second_daemon_is_refused_and_told_who_holds_the_folder(make_daemon):
    first = make_daemon().start()
    assert "assignment-servers" in first.wait_for_reason("no lab is configured")["remedy"]

    second = subprocess.run(first.command(), capture_output=True, text=True)

    assert second.returncode == 1
    assert f"is in use by another pleatd (process {first.process.pid})" in second.stderr
    assert "Slot 00  READY  cpu:1" in first.ctl("status").stdout
    first.ctl("shutdown")
    assert first.wait() == 0
    assert "no pleatd is running" in first.ctl("status", check=False).stderr


def test_the_control_socket_survives_rubbish_and_idle_connections(make_daemon, stack):
    daemon = make_daemon().start()
    daemon.status()
    folder = os.open(daemon.folder, os.O_PATH)
    stack.callback(os.close, folder)
    for _ in range(100):
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(f"/proc/self/fd/{folder}/control.sock")

    connection.sendall(b"\xff" * 5_000_000 + b"\r\npause\r\nquit\n")

    reply = connection.makefile("rb").read()
    assert reply.startswith(b"\x1b[H\x1b[2JWelcome to the FAHClient command server.\n> \nERROR: unknown")
    assert reply.endswith(b"'\n> \n> \n")
    assert daemon.wait_for_reason("paused by user")


def test_pleatctl_run_folds_a_local_folder_and_resumes(tmp_path):
    command = [PLEATCTL, "run", systems.water_box(tmp_path / "in"), "--out", tmp_path / "out"]
    command += ["--platform", "cpu", "--steps", str(LONG)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        next(line for line in first.stdout if re.match(r"Completed [1-9]", line))
        first.send_signal(signal.SIGINT)
        assert "Run the same command again" in first.stdout.read()
    assert first.returncode == 130

    second = subprocess.run(command, capture_output=True, text=True, check=True)

    assert int(re.search(r"Completed (\d+) out of", second.stdout)[1]) > 0
    with mdtraj.formats.XTCTrajectoryFile(str(next((tmp_path / "out").rglob("positions.xtc")))) as file:
        assert list(file.read()[2]) == list(range(20, LONG + 1, 20))
    (tmp_path / "in/state.xml").unlink()
    assert "state.xml" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_demo_ends_with_a_speed_and_a_trajectory_of_the_protein(tmp_path):
    done = subprocess.run(
        [PLEATCTL, "demo", "--units", "1"],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert float(re.search(r"Folded 1 generation at ([\d.]+) ns/day", done.stdout)[1]) > 0
    assert re.search(r"Watch it fold at http://127\.0\.0\.1:\d+/\n", done.stdout)
    paths = dict(re.findall(r"(Topology|Trajectory): +(.*)", done.stdout))
    trajectory = mdtraj.load(paths["Trajectory"], top=paths["Topology"])
    assert trajectory.n_frames > 1 and trajectory.topology.select("name CA").size == 35
    assert list(tmp_path.iterdir()) == [Path(paths["Trajectory"]).parents[1]]


def test_finish_hands_back_the_unit_that_was_fetched_ahead_and_calls_that_no_failure(
    tmp_path, lab, make_daemon
):
    add_water(lab, LONG, clones=2)
    hook = f"/bin/sh -c 'echo $PLEAT_EVENT >>{tmp_path}/events'"
    daemon = make_daemon(lab, next_unit_percentage=1, exit_when_done=True, hook=hook).start()
    daemon.wait_for_log("Received Unit", 2)

    daemon.ctl("finish")

    assert daemon.wait() == 0 and "did not finish" not in daemon.log()
    assert lab.status() == {"waiting": 1, "running": 0, "done": 1, "failed": 0}
    assert lab.run("failures", "--project=1").stdout == "No unit has failed\n"
    assert (tmp_path / "events").read_text() == "completed\n"
