"""The researcher's API, and pleat-server's commands given a URL."""

import hashlib
import json
import os
import re
import ssl

import jsonschema
import openapi_spec_validator
import pytest
import yaml
from support import made_up, v8
from support.paths import SOURCE
from support.proxy import Fault, Proxy
from support.scripted import Scripted, contents, write_runs
from support.server import BACKENDS, Server, run
from support.waiting import wait_until

DESCRIPTION = (SOURCE / "docs/openapi.yaml").read_text()
GENERATION = "/projects/1/runs/0/clones/0/gens/0"
# What differs from one call to the next: the free space, and how long ago a host called.
MOMENTARY = re.compile(r"^Disk: .*| *\d+ ?[a-z]+( \d+ ?[a-z]+)? ago *", re.MULTILINE)
PDB = "".join(
    f"ATOM      {atom + 1}  C   BEA A   {atom + 1}       0.000   0.000   {atom}.000  1.00  0.00           C\n"
    for atom in range(made_up.ATOMS)
)


class Api:
    def __init__(self, server, token=None, tls=None):
        self.server, self.tls = server, tls
        self.token = server.add_token() if token is None else token

    def call(self, method, path, body=None, **headers):
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        return v8.fetch(method, f"{self.server.url}/api/v1{path}", data, headers, self.tls)

    def refusal(self, *request, **headers):
        reply = self.call(*request, **headers)
        return f"{reply.status} {reply.json()['error']['message']}"

    def put(self, content):
        digest = hashlib.sha256(content).hexdigest()
        assert self.call("PUT", f"/uploads/{digest}", content).status == 200
        return digest

    def listing(self, *entries):
        return self.put("\n".join(map(json.dumps, entries)).encode())

    def upload(self, folder):
        files = contents(folder).items()
        return self.listing(*({"path": f"in/{name}", "pieces": [self.put(text)]} for name, text in files))


@pytest.fixture
def server(tmp_path, core):
    with Server(tmp_path / "site", core) as server:
        yield server.start()


def remote(url, token, command, *arguments, check=True, **variables):
    return run(command, url, *arguments, check=check, env=os.environ | {"PLEAT_TOKEN": token} | variables)


def test_the_api_is_off_until_there_is_a_token_and_a_token_can_be_read_only_or_revoked(server, inputs):
    server.add_project(inputs)
    pause = ("PATCH", "/projects/1", {"state": "paused"})
    for path in ("/status", "/openapi.yaml"):
        assert "404 this lab's API is off" in Api(server, "").refusal("GET", path)
    writer, reader = Api(server), Api(server, server.add_token("student", "--read-only"))

    assert "401 the request has no token" in Api(server, "").refusal("GET", "/status")
    assert "401" in Api(server, writer.token[:-1]).refusal(*pause)
    assert "403 the token 'student' is read-only" in reader.refusal(*pause)
    assert reader.call("GET", "/projects/1").json()["state"] == "active"
    assert writer.call(*pause).json()["state"] == "paused"
    assert "PATCH /projects/1 with the token 'tests': Project 1 is paused" in server.log()
    assert "named 'student' already" in server.refusal("add-token", "student")
    server.run("revoke-token", "tests")
    assert "401" in writer.refusal("GET", "/status") and reader.call("GET", "/status").status == 200
    secret = reader.token.removeprefix("pleat_").encode()
    assert not any(secret in content for content in contents(server.folder).values())


def test_a_token_never_crosses_a_network_without_tls(server):
    api, outside = Api(server), {"X-Forwarded-For": "192.0.2.7"}

    for headers in (outside, outside | {"X-Forwarded-Proto": "http"}):
        assert "403 the API needs TLS" in api.refusal("GET", "/status", **headers)
    assert api.call("GET", "/status", **outside, **{"X-Forwarded-Proto": "https"}).status == 200
    with Proxy(server.port) as proxy:
        done = remote("http://lab.invalid", api.token, "status", check=False, http_proxy=proxy.url)
        assert done.returncode == 2 and "has no TLS" in done.stderr and not proxy.calls


def test_a_token_is_not_held_back_and_guesses_are(tmp_path, core, stack):
    server = stack.enter_context(Server(tmp_path / "site", core))
    server.serve_options = ["--rate-limit=1"]
    api = Api(server.start())

    assert 429 in {Api(server, "guess").call("GET", "/status").status for _ in range(60)}
    assert {api.call("GET", "/status").status for _ in range(60)} == {200}


def test_nothing_signs_or_publishes_from_afar(server, core):
    token = server.add_token()

    for words in (["publish-core", core], ["sign-core", core, "--out=x"], ["add-token", "mine"], ["renew"]):
        assert "needs the server's folder" in remote(server.url, token, *words, check=False).stderr
    assert "404 the API has no path /cores" in Api(server, token).refusal("POST", "/cores", {})
    assert "PLEAT_TOKEN" in remote(server.url, "", "status", check=False).stderr


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_command_does_at_a_url_what_it_does_in_the_folder(tmp_path, core, stack, backend):
    certificate, key = v8.tls_files(tmp_path)
    server = stack.enter_context(Server(tmp_path / "site", core, tls=(certificate, key), backend=backend))
    token, trust = server.start().add_token(), ssl.create_default_context(cafile=certificate)
    inputs = write_runs(tmp_path / "in", "a b&c", "r10", "r9")
    (inputs / "top.pdb").write_text(PDB)
    (inputs / "r9/core.xml").write_text(made_up.core_xml('<globalVarFreq v="50"/><trrFreq v="25"/>'))
    (inputs / "r9/metadata.json").write_text('{"k": [1.5, "é"]}')
    (inputs / "r9/notes.txt").write_text("This stays at home")
    assert "SSL_CERT_FILE" in remote(server.url, token, "status", check=False).stderr

    def afar(*words, check=True):
        return remote(server.url, token, *words, check=check, SSL_CERT_FILE=str(certificate))

    said = afar("add-project", inputs, "--id=1", "--gens=2", "--title=Far", "--max-failures=1").stdout
    assert "Run 1: in/r9, 4 atoms" in said and "Added project 1: 6 units" in said
    assert not any(b"at home" in content for content in server.stored().values())
    honest, junk = Scripted(server, "honest", trust), Scripted(server, "junk", trust)
    honest.take()
    honest.send("handed-back", step=60)
    honest.finish(4)
    junk.finish()
    honest.take()
    honest.send("failed", reason="it blew up")
    afar("export", "--project=1", "--out", tmp_path / "far")
    host = server.hosts()["junk"]["id"]
    for words, answer in [
        (["add-runs", "--project=1", "--from-run=r9", "--from-clone=0", "--from-frame=0"], "Added run 3"),
        (["edit-project", "--project=1", "--credit=7"], "is active"),
        (["pause", "--project=1"], "is paused"),
        (["resume", "--project=1"], "is active"),
        (["stop", "--project=1", "--run", "a b&c"], "Clones stopped: 1"),
        (["extend", "--project=1", "--run=2", "--clones=2"], "10 units"),
        (["prioritise", "--project=1", "--run=3", "--priority=1"], "Clones prioritised: 1"),
        (["retry", "--project=1"], "put back: 1"),
        (["ban", host], "is banned"),
        (["invalidate", host], "1 results"),
        (["retire", "--project=1"], "is retired"),
    ]:
        assert answer in afar(*words).stdout

    for words in [
        ["status"],
        ["status", "--json"],
        ["status", "--project=1", "--run", "a b&c,3"],
        ["hosts"],
        ["failures", "--project=1"],
        ["logs", "--project=1"],
        ["stop", "--project=9", "--run=0"],
        ["edit-project", "--project=1", "--weight=0"],
        ["files", "--project=1", "--run=1", "--gen=1", "--out", tmp_path / "none"],
    ]:
        there, here = afar(*words, check=False), server.run(*words, check=False)
        assert (there.returncode, there.stderr) == (here.returncode, here.stderr)
        assert MOMENTARY.sub("", there.stdout) == MOMENTARY.sub("", here.stdout)
    for number, words in enumerate(
        [["export"], ["export", "--atoms=1-2", "--whole"], ["files", "--run=1", "--gen=0"]]
    ):
        far, near = tmp_path / ("far" + (str(number) if number else "")), tmp_path / f"near{number}"
        afar(*words, "--project=1", "--out", far)
        server.run(*words, "--project=1", "--out", near)
        assert contents(far) == contents(near) and len(contents(far)) > 3


def test_a_command_goes_on_after_a_cut_or_a_fault(server, inputs, tmp_path):
    token = server.add_token()
    with Proxy(server.port) as proxy:
        proxy.script("PUT ", Fault(), Fault(cut_upload=50), Fault(status=502))
        remote(proxy.url, token, "add-project", inputs, "--id=1")
        Scripted(server).finish()
        proxy.script("GET .*positions.xtc", Fault(cut_download=100), Fault(cut_download=50))

        remote(proxy.url, token, "export", "--project=1", "--out", tmp_path / "far")

        sent = [call.downloaded for call in proxy.calls if "positions.xtc" in call.line]
    server.export(tmp_path / "near")
    assert contents(tmp_path / "far") == contents(tmp_path / "near")
    assert sent == [100, 50, (tmp_path / "far/run0/clone0.xtc").stat().st_size - 150]


def test_a_bad_request_names_its_cause_and_changes_nothing(server, inputs, tmp_path):
    server.add_project(inputs, clones=2)
    Scripted(server).finish()
    api = Api(server)
    good, empty = api.upload(inputs), api.put(b"")
    unsound = api.upload(made_up.write_inputs(tmp_path / "bad", system=made_up.system_xml(3)))
    before = server.run("status", "--json").stdout, server.runs(), server.stored("inputs/")

    def add(*entries):
        return "POST", "/projects/1/runs", {"inputs": api.listing(*entries)}

    for request, cause in [
        (("POST", "/projects", b"{id: 2}"), "400 the request is not valid JSON"),
        (("POST", "/projects", []), "400 the request must be a JSON object"),
        (("POST", "/projects", {"inputs": good}), "400 'id' in the request must be the project's number"),
        (("POST", "/projects", {"id": 2}), "400 'inputs' in the request must be the hash"),
        (("POST", "/projects", {"id": 2, "inputs": str(inputs)}), "is not a SHA-256"),
        (("POST", "/projects", {"id": 2, "inputs": "0" * 64}), "409 the piece 0000"),
        (("POST", "/projects", {"id": 1, "inputs": good}), "409 project 1 already exists"),
        (("POST", "/projects", {"id": 2, "inputs": good, "clone": 2}), "did you mean 'clones'?"),
        (
            ("POST", "/projects", {"id": 2, "inputs": good, "gens": "3"}),
            "400 'gens' in the request must be a whole",
        ),
        (
            ("POST", "/projects", {"id": 2, "inputs": good, "gens": 0}),
            "400 --gens must be a whole number from 1",
        ),
        (("POST", "/projects", {"id": 2, "inputs": unsound}), "422 in/state.xml has 4 positions"),
        (add({"path": "in/../../x", "pieces": [empty]}), "400 the list of files has the path 'in/../../x'"),
        (add({"path": "/in/x", "pieces": [empty]}), "400 the list of files has the path"),
        (add({"path": "in/x", "pieces": []}, {"path": "in/x/y", "pieces": []}), "twice, or inside a file"),
        (add({"path": "in/x", "pieces": [empty] * 257}), "more than the limit of 256 pieces"),
        (("PUT", f"/uploads/{good}", b"other"), "400 the bytes that arrived do not have the SHA-256"),
        (("PATCH", "/projects/1", {}), "400 the request changes nothing"),
        (("PATCH", "/projects/1", {"title": "New", "clones": 1}), "409 project 1 has 2 clones"),
        (("PATCH", "/projects/1/runs", {"run": [], "stopped": True}), "that is not empty"),
        (("PATCH", "/projects/1/runs", {"run": [0, 1], "stopped": True}), "404 project 1 has no run '1'"),
        (("DELETE", "/projects/1"), "405 /projects/1 takes GET or PATCH"),
        (("GET", "/projects/one"), "400 a number in the path must be"),
        (("GET", "/projects/2"), "404 there is no project 2"),
        (("GET", "/status?fromat=text"), "400 /status takes no 'fromat'"),
        (
            ("GET", "/projects/1/runs/0/clones/1/gens/0/frames"),
            "404 project 1 (run 0, clone 1, gen 0) is not",
        ),
        (("GET", f"{GENERATION}/frames?result=gen0-ok-0"), "409 gen0-ok-0 is not the result"),
        (("GET", f"{GENERATION}/frames?track=trr"), "404 run 0 records no such frames"),
        (("GET", f"{GENERATION}/file?name=../../../../../root.pem"), "404 the result of"),
        (("GET", f"{GENERATION}/file?name={server.root}"), "404 the result of"),
        (("GET", "/projects/1/runs/0/inputs/pleat.sha256"), "400 the input's name must be"),
    ]:
        assert cause in api.refusal(*request)
    too_large = {"Content-Length": str(17 << 20)}
    assert "413 the request is larger than the limit of 16" in api.refusal(
        "PUT", f"/uploads/{good}", **too_large
    )

    assert (server.run("status", "--json").stdout, server.runs(), server.stored("inputs/")) == before
    server.spoil("results/", "positions.xtc", lambda content: content[::-1])
    assert re.match(
        "410 .*positions.xtc does not have the SHA-256", api.refusal("GET", f"{GENERATION}/frames")
    )


def test_pieces_are_swept_after_two_days(server):
    api = Api(server)
    old, new = api.put(b"old"), api.put(b"new")
    server.sql(f"UPDATE pieces SET time = time - {49 * 3600 * 1000} WHERE hash = '{old}'")

    server.restart()

    wait_until(lambda: list(server.stored("pieces/")) == [f"pieces/{new}"])
    assert api.call("POST", "/uploads", {"pieces": [old, new]}).json()["missing"] == [old]


def closed(schema):
    """Lets no object have a member that is not described."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {name: value if name == "allOf" else closed(value) for name, value in schema.items()}
    is_base = any(
        schema is DOCUMENT["components"]["schemas"][name] for name in ("Terms", "Provenance", "NewRuns")
    )
    return inner | ({"unevaluatedProperties": False} if "properties" in schema and not is_base else {})


DOCUMENT = yaml.safe_load(DESCRIPTION)


def test_the_description_is_valid_and_every_operation_answers_as_it_says(server, inputs):
    api, client = Api(server), Scripted(server)
    assert Api(server, "").call("GET", "/openapi.yaml").body.decode() == DESCRIPTION
    openapi_spec_validator.validate(DOCUMENT)
    (inputs / "top.pdb").write_text(PDB)
    listing, document, done = api.upload(inputs), closed(DOCUMENT), set()

    def check(method, template, body=None, query="", **ids):
        ids = {"project": 1, "run": 0, "clone": 0, "gen": 0, "name": "core.xml"} | ids
        reply = api.call(method.upper(), template.format(**ids) + query, body)
        assert reply.status == 200, reply.body
        assert reply.headers["ETag"] == f'"{hashlib.sha256(reply.body).hexdigest()}"'
        operation = document["paths"][template][method]
        answer = operation["responses"]["200"]
        answer = (
            document["components"]["responses"][answer["$ref"].split("/")[-1]] if "$ref" in answer else answer
        )
        described = answer["content"][reply.headers["Content-Type"].split(";")[0]]
        if "schema" in described:
            jsonschema.validate(reply.json(), described["schema"] | {"components": document["components"]})
        if isinstance(body, dict):
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            jsonschema.validate(body, schema | {"components": document["components"]})
        done.add((method, template))

    check("post", "/projects", {"id": 1, "inputs": listing, "gens": 2, "key": 0, "platforms": ["CPU"]})
    client.take()
    client.send("handed-back", step=60)
    client.finish()
    client.take()
    client.send("failed")
    host = server.hosts()["client"]["id"]
    branch = api.listing({"path": "b/start.json", "pieces": [api.put(b'{"run": 0, "clone": 0, "gen": 0}')]})
    check("post", "/projects/{project}/runs", {"inputs": branch, "priority": 2})
    for template, item in DOCUMENT["paths"].items():
        if "get" in item:
            check("get", template, query="?name=positions.xtc" if template.endswith("/file") else "")
    check("patch", "/projects/{project}", {"spot_checks": 10})
    check("patch", "/projects/{project}/runs", {"run": [0, "b"], "clone": 0, "gens": 3})
    check("post", "/projects/{project}/retry")
    check("post", "/uploads", {"pieces": [listing]})
    check("put", "/uploads/{hash}", b"x", hash=hashlib.sha256(b"x").hexdigest())
    Scripted(server, "holder").take()
    check("post", "/hosts/{host}/release", {"project": 1}, host=server.hosts()["holder"]["id"])
    check("patch", "/hosts/{host}", {"banned": True}, host=host)
    check("post", "/hosts/{host}/invalidate", {"since": "2001-01-01"}, host=host)

    described = {
        (method, path)
        for path, item in DOCUMENT["paths"].items()
        for method in item
        if method != "parameters"
    }
    sources = "".join(path.read_text() for path in (SOURCE / "src/server/management").glob("*.cpp"))
    routed = {(method.lower(), path) for method, path in re.findall(r'\{"([A-Z]+)", "(/[^"]*)"', sources)}
    assert done == described and routed == {
        (method, re.sub(r"\{\w+\}", "*", path)) for method, path in described
    }
