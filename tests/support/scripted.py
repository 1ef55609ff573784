"""A client that answers each unit with a result that support.made_up has invented."""

import csv

from support import made_up, v8


class Scripted(v8.ExtendedClient):
    def __init__(self, server, name="client", tls=None):
        super().__init__(server.url, server.root, name, tls)

    def take(self):
        """Returns the unit's run, clone and generation."""
        self.message, self.unit = self.download()
        return tuple(self.message["wu"]["data"][name] for name in ("run", "clone", "gen"))

    def send(self, status="finished", **claims):
        """Of the unit that it took last. Returns the receipt."""
        word = {"finished": "ok", "handed-back": "returned"}.get(status, status)
        return self.upload(self.message, made_up.result(self.unit, status, **claims), word)

    def finish(self, count=1, **claims):
        """Returns where those units were."""
        places = []
        for _ in range(count):
            places.append(self.take())
            receipt = self.send(**claims)
            assert receipt["verdict"] == "accepted", receipt["reason"]
        return places

    def finish_all(self):
        places = []
        while self.refusal() is None:
            places += self.finish()
        assert "no work" in self.refusal()
        return places

    def refusal(self):
        """Why it gets no assignment; None if it does."""
        try:
            self.assign()
        except v8.Refused as refused:
            return str(refused)


def write_runs(folder, *names):
    for name in names:
        made_up.write_inputs(folder / name)
    return folder


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
