"""An export or a backup is right, or else it fails and says what is wrong."""

import csv
import hashlib
import struct

import mdtraj
import pytest
from support import made_up, v8
from support.made_up import STATE, core_xml, result, write_inputs
from support.server import BACKENDS, Server, run
from support.v8_server import flip

RECORDS = core_xml('<globalVarFreq v="50"/><trrFreq v="25"/>')
FIRST_RESULT = "results/1/run0/clone0/gen0"


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        yield server.start()


@pytest.fixture
def embedded(tmp_path, core):
    with Server(tmp_path / "site", core) as server:
        yield server.start()


@pytest.fixture
def inputs(tmp_path):
    return write_inputs(tmp_path / "in", core=RECORDS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def fold(server, count=1, user="client", **claims):
    client = v8.ExtendedClient(server.url, server.root)
    for _ in range(count):
        message, unit = client.download(client.assign(user=user))
        receipt = client.upload(message, result(unit, **claims))
        assert receipt["verdict"] == "accepted", receipt["reason"]


def table(out, name):
    return list(csv.DictReader((out / "run0/clone0" / name).read_text().splitlines()))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def failure_of(server, command, *arguments):
    done = server.run(command, *arguments, check=False)
    assert done.returncode == 1, done.stdout
    return done.stdout + done.stderr


def export_failure(server, out):
    return failure_of(server, "export", "--project=1", "--out", out)


def test_an_export_adds_only_what_is_new_and_mends_what_was_cut(server, inputs, out, tmp_path):
    server.add_project(inputs, gens=3)
    fold(server, 2, device='GPU "A", fast')
    assert "[1/1] " in server.export(out).stdout
    fold(server, device="B")

    assert "6 frames of 4 atoms, generations 0 to 2 (1 new)" in server.export(out).stdout
    server.export(tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")
    assert "(0 new)" in server.export(out).stdout
    for name in ("clone0.xtc", "clone0.trr", "clone0/globals.csv"):
        (out / "run0" / name).write_bytes((out / "run0" / name).read_bytes()[:30])
    assert "(3 new)" in server.export(out).stdout
    assert contents(out) == contents(tmp_path / "fresh")

    assert [(int(row["Step"]), float(row["Time"])) for row in table(out, "globals.csv")] == [
        (step, step / 500) for step in range(0, 301, 50)
    ]
    columns = ("first_frame", "after_step", "core", "platform", "device", "user")
    assert [[row[name] for name in columns] for row in table(out, "parts.csv")] == [
        [str(2 * gen), str(100 * gen), "1", "CPU", device, "client"]
        for gen, device in enumerate(['GPU "A", fast', 'GPU "A", fast', "B"])
    ]
    server.run("files", "--project", 1, "--clone", 0, "--gen", 1, "--out", tmp_path / "unit")
    assert (tmp_path / "unit/logfile_01.txt").read_bytes() == b"the core's log\n"


def test_trr_files_are_joined_too(server, inputs, out):
    server.add_project(inputs, gens=2)
    fold(server, 2)

    assert f"{out}/run0/clone0.trr: 8 frames of 4 atoms" in server.export(out).stdout

    with mdtraj.formats.TRRTrajectoryFile(str(out / "run0/clone0.trr")) as file:
        positions, times, steps, *_ = file.read()
    assert list(steps) == list(range(25, 201, 25))
    assert times == pytest.approx(steps * made_up.STEP_PS)
    assert positions[:, 0, 0] == pytest.approx(0.5 + made_up.SPEED * times)


def align_in_place(path):
    with mdtraj.formats.XTCTrajectoryFile(str(path)) as file:
        positions, times, steps, boxes = file.read()
    with mdtraj.formats.XTCTrajectoryFile(str(path), "w") as file:
        file.write(positions - positions[:, :1], times, steps, boxes)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("clone0.xtc", align_in_place),
        ("clone0.xtc", lambda path: path.write_bytes(path.read_bytes() * 3)),
        ("clone0.trr", lambda path: path.write_bytes(flip(path.read_bytes()))),
        ("clone0/globals.csv", lambda path: path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))),
    ],
    ids=["aligned", "lengthened", "flipped", "resaved"],
)
def test_a_file_that_was_changed_is_neither_added_to_nor_replaced(
    embedded, inputs, out, tmp_path, name, change
):
    embedded.add_project(inputs, gens=3)
    fold(embedded, 2)
    embedded.export(out)
    path = out / "run0" / name
    change(path)
    changed = path.read_bytes()
    fold(embedded)

    assert f"{path} has been changed since it was exported" in export_failure(embedded, out)

    assert path.read_bytes() == changed
    path.rename(tmp_path / "mine")
    embedded.export(out)
    embedded.export(tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")


def test_an_export_of_the_first_release_is_checked_and_continued(embedded, inputs, out, tmp_path):
    def make_old():
        parts = out / "run0/clone0/parts.csv"
        parts.write_text("".join(line.rsplit(",", 7)[0] + "\n" for line in parts.read_text().splitlines()))
        for name in ("clone0.trr", "clone0/stretches.csv"):
            (out / "run0" / name).unlink()

    embedded.add_project(inputs, gens=3)
    fold(embedded, 2)
    embedded.export(out)
    embedded.forget_hashes()
    make_old()
    fold(embedded)

    embedded.export(out)

    embedded.export(tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")
    make_old()
    align_in_place(out / "run0/clone0.xtc")
    assert "clone0.xtc has been changed" in export_failure(embedded, out)


def test_a_damaged_result_is_not_passed_on_as_whole(server, inputs, out, tmp_path):
    server.add_project(inputs, clones=2)
    fold(server, 2)
    server.run("backup", "--out", tmp_path / "good")
    server.spoil(FIRST_RESULT, "positions.xtc", lambda xtc: xtc[:-1] + b"\1")
    words = "is damaged: positions.xtc does not have the SHA-256 that it was stored with"

    assert words in export_failure(server, out)
    assert words in failure_of(
        server, "files", "--project=1", "--clone=0", "--gen=0", "--out", tmp_path / "unit"
    )
    assert words in failure_of(server, "backup", "--out", tmp_path / "bad")
    assert words in run("restore", tmp_path / "a", "--from", tmp_path / "bad", check=False).stdout

    assert sorted(path.name for path in out.glob("run0/*.xtc")) == ["clone1.xtc"]
    # A backup that has it whole keeps it so.
    server.run("backup", "--out", tmp_path / "good")
    run("restore", tmp_path / "b", "--from", tmp_path / "good")
    assert run("export", tmp_path / "b", "--project=1", "--out", out).stdout.count("2 frames of 4") == 2


def test_a_damaged_backup_is_mended_by_the_next(embedded, inputs, tmp_path):
    embedded.add_project(inputs)
    fold(embedded)
    embedded.run("backup", "--out", tmp_path / "backup")
    (copy,) = tmp_path.glob(f"backup/payloads/{FIRST_RESULT}*/{STATE}")
    whole = copy.read_bytes()
    copy.write_bytes(flip(whole))

    assert "The earlier copy" in embedded.run("backup", "--out", tmp_path / "backup").stdout
    assert copy.read_bytes() == whole


def test_a_damaged_state_starts_no_generation(server, inputs):
    server.add_project(inputs, gens=2)
    fold(server)
    server.spoil(FIRST_RESULT, STATE, flip)
    server.restart()

    with pytest.raises(v8.Refused, match="503"):
        fold(server)
    assert f"is damaged: {STATE} does not have the SHA-256" in server.log()


def test_a_result_that_was_stored_without_hashes_is_read_through(embedded, inputs, out, tmp_path):
    embedded.add_project(inputs)
    fold(embedded)
    embedded.forget_hashes()
    embedded.spoil(FIRST_RESULT, "positions.xtc", lambda xtc: xtc[:-9])

    assert "is damaged: positions.xtc" in export_failure(embedded, out)
    assert "is damaged: positions.xtc" in failure_of(embedded, "backup", "--out", tmp_path / "backup")


def test_steps_past_what_a_frame_can_hold_never_go_negative(embedded, out, tmp_path, monkeypatch):
    steps = 1_500_000_000
    for name, value in {"STEPS": steps, "XTC_INTERVAL": steps, "STEP_PS": 1e-9}.items():
        monkeypatch.setattr(made_up, name, value)
    inputs = write_inputs(
        tmp_path / "in",
        core=core_xml(f'<globalVarFreq v="{steps}"/>'),
        integrator='<Integrator stepSize="1e-9" temperature="300" type="LangevinMiddleIntegrator"/>',
    )
    embedded.add_project(inputs, gens=3)
    fold(embedded, 3, step=steps)

    assert "steps start again from 0" in embedded.export(out).stdout

    xtc = (out / "run0/clone0.xtc").read_bytes()
    in_frames = [struct.unpack_from(">i", xtc, at + 8)[0] for at in range(0, len(xtc), len(xtc) // 3)]
    assert in_frames == [gen * steps % 2**31 for gen in (1, 2, 3)]
    assert [int(row["after_step"]) for row in table(out, "parts.csv")] == [0, steps, 2 * steps]
    assert [int(row["Step"]) for row in table(out, "globals.csv")] == [gen * steps for gen in range(4)]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("=cmd|' /C calc'!A0", "'=cmd|' /C calc'!A0"),
        ("\t=1+1", "\\x09=1+1"),
        (" @SUM(A1)", " '@SUM(A1)"),
        ("a;-2+3", "a;'-2+3"),
        ("\x1b[2J", "\\x1b[2J"),
    ],
)
def test_a_volunteers_words_stay_text(embedded, inputs, out, typed, shown):
    embedded.add_project(inputs)
    fold(embedded, user=typed, device=typed, core_version=typed)

    embedded.export(out)

    (row,) = table(out, "parts.csv")
    assert [row[name] for name in ("user", "device", "core")] == [shown] * 3


def test_a_table_that_the_first_release_stored_unchecked_stays_text(embedded, inputs, out):
    embedded.add_project(inputs)
    fold(embedded)
    embedded.forget_hashes()
    embedded.spoil(
        FIRST_RESULT,
        "globals.csv",
        lambda text: text.replace(b"volume", b"\x1b[2J").replace(b",27", b",=cmd", 1),
    )

    embedded.export(out)

    assert [row["\\x1b[2J"] for row in table(out, "globals.csv")] == ["'=cmd", "27", "27"]


def test_parts_csv_has_the_hash_of_each_generations_frames(embedded, inputs, out):
    embedded.add_project(inputs, gens=2)
    fold(embedded, 2)

    embedded.export(out)

    xtc, (first, second) = (out / "run0/clone0.xtc").read_bytes(), table(out, "parts.csv")
    cut = int(first["xtc_bytes"])
    assert [first["xtc_sha256"], second["xtc_sha256"]] == [
        hashlib.sha256(piece).hexdigest() for piece in (xtc[:cut], xtc[cut:])
    ]
