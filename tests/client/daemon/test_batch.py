"""pleatd as a cluster's job: its exit codes, and handing units back when it is stopped."""

import contextlib
import os
import re
import signal
import subprocess
import textwrap

import pytest
from support.daemon import slim_tar
from support.paths import BUILD, PLEATD, SOURCE
from support.projects import add_water, assert_whole
from support.script_core import ECHO, script_core
from support.server import Server
from support.v8_server import MockServer
from support.waiting import wait_until

CLUSTER = SOURCE / "packaging/cluster"
WAITS = "trap 'exit 102' INT; echo waiting >>logfile_01.txt; while :; do sleep 0.1; done"
IMPATIENT = {"exit_when_no_work": True, "no_work_wait": "1s"}
LONG = 6000


@pytest.fixture
def make_mock(tmp_path, stack):
    return lambda body=ECHO, **options: stack.enter_context(
        MockServer(tmp_path / "mock", script_core(body), **options)
    )


def run_as_job(daemon, command, **variables):
    """Makes `daemon` start a scheduler's script in place of pleatd. Its options become PLEAT_* variables."""
    daemon.env |= {f"PLEAT_{name.upper()}": str(value) for name, value in daemon.options.items()}
    daemon.env |= {
        "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
        "PLEAT_DATA_DIRECTORY": str(daemon.folder),
    }
    daemon.env |= variables
    daemon.command = lambda: ["setpriv", "--pdeathsig=TERM", *command]
    return daemon


def test_all_the_work_is_done_before_the_lack_of_more_ends_the_job(make_mock, make_daemon):
    mock = make_mock(f"sleep 1.5; {ECHO}", units=2)
    daemon = make_daemon(mock, **IMPATIENT).start()

    assert daemon.wait() == 3
    assert [upload.status for upload in mock.uploads] == ["ok", "ok"]
    assert re.search(r"Stopping, since nothing has folded for \w+: .*", daemon.log())


def test_max_units_is_a_success(make_mock, make_daemon):
    mock = make_mock(units=2)

    make_daemon(mock, hand_back_on_exit=True, **IMPATIENT).fold(1)

    assert len(mock.uploads) == 1


@pytest.mark.parametrize("step", ["assign", "core", "upload"])
def test_a_broken_server_is_told_from_one_without_work(make_mock, make_daemon, step):
    mock = make_mock()
    mock.units = 100 if step == "core" else 1
    mock.errors[step] = 502
    daemon = make_daemon(mock, max_units=1, **IMPATIENT).start()

    assert daemon.wait() == 4
    assert len(list(daemon.folder.glob("work/*.ticket"))) == (step == "upload")


def test_a_job_without_a_project_ends(make_daemon):
    daemon = make_daemon(**IMPATIENT).start()

    assert daemon.wait() == 4 and "no lab is configured" in daemon.log()


def test_a_node_that_cannot_fold_ends_the_job_without_taking_work(make_mock, make_daemon):
    mock = make_mock()
    daemon = make_daemon(mock, **IMPATIENT)
    (daemon.folder / "config.xml").write_text("<config><slot id='0' type='GPU' gpu-id='none'/></config>")

    assert daemon.start().wait() == 5 and mock.steps == []


def test_a_pause_is_no_lack_of_work_and_max_run_time_ends_it(make_mock, make_daemon):
    daemon = make_daemon(make_mock(units=0), pause_on_start=True, max_run_time="3s", **IMPATIENT).start()

    assert daemon.wait() == 6 and "max-run-time of 3s has passed" in daemon.log()


def test_max_run_time_applies_live_and_stops_the_core_gently(make_mock, make_daemon):
    daemon = make_daemon(make_mock(WAITS)).start()
    daemon.wait_for_log("waiting")

    (daemon.folder / "config.xml").write_text("<config><max-run-time v='1s'/></config>")
    daemon.process.send_signal(signal.SIGHUP)

    assert daemon.wait() == 6
    assert "INTERRUPTED (102" in daemon.log() and len(list(daemon.folder.glob("work/*.ticket"))) == 1


def test_a_bad_length_of_time_gets_an_example():
    done = subprocess.run([PLEATD, "--max-run-time=04:00:00"], capture_output=True, text=True)

    assert done.returncode == 2 and "max-run-time" in done.stderr and "1h30m" in done.stderr


def test_a_unit_that_its_server_cannot_take_back_is_kept_not_dumped(make_mock, make_daemon):
    mock = make_mock(WAITS)
    daemon = make_daemon(mock, hand_back_on_exit=True).start()
    daemon.wait_for_log("waiting")

    assert daemon.stop() == 7
    assert mock.uploads == [] and len(list(daemon.folder.glob("work/*.ticket"))) == 1


def test_handing_back_leaves_a_pause_in_place(make_daemon):
    daemon = make_daemon(hand_back_on_exit=True).start()
    daemon.wait_for_slot(lambda slot: True)
    daemon.ctl("pause")

    assert daemon.stop() == 0
    assert daemon.start().wait_for_reason("paused by user")


def test_a_unit_passes_from_job_to_job_and_outlasts_an_absent_server(tmp_path, stack, make_daemon):
    lab = stack.enter_context(Server(tmp_path / "server", slim_tar())).start()
    add_water(lab, LONG, max_failures=1)
    first = make_daemon(lab, "first")
    run_as_job(first, [CLUSTER / "slurm-array.sh"], SLURM_JOB_ID="7").start()
    first.wait_for_log(f"Completed {LONG // 10} out of")

    # As scancel does, this signals every process of the job.
    with contextlib.suppress(ProcessLookupError):
        os.kill(first.core_pid(), signal.SIGTERM)
    assert first.stop() == 0
    assert not list(first.folder.glob("pleat-*"))

    second = make_daemon(lab, "second", hand_back_on_exit=True, hand_back_timeout="2s").start()
    second.wait_for_step()
    lab.kill()
    assert second.stop() == 7
    lab.start()
    second.start(hand_back_timeout="2m", max_run_time="1s")
    assert second.wait() == 6 and not list(second.folder.glob("work/*.ticket"))

    third = make_daemon(lab, "third")
    third.fold()
    assert LONG // 10 <= second.first_steps()[0] <= third.first_steps()[0] < LONG
    assert_whole(lab, LONG)


def test_a_job_that_may_not_ask_for_work_ends(make_mock, make_daemon):
    assert make_daemon(make_mock(), fold_anon=False, **IMPATIENT).start().wait() == 4


def test_the_slurm_script_succeeds_when_no_work_is_left_and_takes_no_gpu_unasked(make_mock, make_daemon):
    mock = make_mock(units=2)
    job = make_daemon(mock, gpu=True, no_work_wait="1s")
    job.env.pop("CUDA_VISIBLE_DEVICES", None)

    assert run_as_job(job, [CLUSTER / "slurm-array.sh"], SLURM_JOB_ID="8").start().wait() == 0
    assert len(mock.uploads) == 2 and not list(job.folder.glob("pleat-*"))
    job.command = lambda: [CLUSTER / "slurm-array.sh", "--print"]
    assert job.start().wait() == 0 and re.search(r"<gpu v=.false.", job.log())


def test_the_kubernetes_pod_succeeds_only_when_no_work_is_left(make_mock, make_daemon):
    manifest = (CLUSTER / "kubernetes.yaml").read_text()
    script = textwrap.dedent(re.search(r"- \|\n(.*?\n) +env:", manifest, re.DOTALL)[1])
    variables = dict(re.findall(r'\{name: (PLEAT_\w+), value: "?([^"}]*)', manifest))
    del variables["PLEAT_ASSIGNMENT_SERVERS"], variables["PLEAT_TRUST_ROOT"]
    mock = make_mock()
    pod = run_as_job(make_daemon(mock), ["bash", "-c", script], **variables).start()
    wait_until(lambda: mock.uploads and not pod.status()["units"])

    assert pod.stop() == 143 and "PLEAT_" not in "".join(re.findall("WARNING.*", pod.log()))
    pod.env["PLEAT_NO_WORK_WAIT"] = "1s"
    assert pod.start().wait() == 0


def test_a_processor_slot_keeps_to_the_affinity_mask(make_daemon):
    one = str(min(os.sched_getaffinity(0)))
    daemon = make_daemon(wrapper=["taskset", "-c", one], cpus=64).start()

    assert daemon.wait_for_slot(lambda slot: True)["description"] == "cpu:1"
