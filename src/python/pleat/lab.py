"""A lab's server."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas

from .connection import Connection, Json
from .inputs import Inputs
from .project import Project, run_request


class Lab:
    """The `token` is by default that in PLEAT_TOKEN, and `ca_file` that in SSL_CERT_FILE.

    Downloads are kept in the folder `cache`, so that another script need not repeat them. Without one they
    last as long as this object. A call that can be repeated is, through an outage of up to `patience_s`.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        cache: str | os.PathLike[str] | None = None,
        progress: bool = True,
        patience_s: float = 600,
    ) -> None:
        token = (token or os.environ.get("PLEAT_TOKEN", "")).strip()
        if not token:
            raise ValueError("give a token, or set PLEAT_TOKEN. Make one with pleat-server add-token")
        authorities = os.fspath(ca_file) if ca_file else os.environ.get("SSL_CERT_FILE")
        # A wrong address is told at once.
        Connection(url, token, authorities, progress, patience_s=0).get("/status")
        self._connection = Connection(url, token, authorities, progress, patience_s)
        self._cache = Path(cache or tempfile.mkdtemp(prefix="pleat-")).absolute()
        if not cache:
            weakref.finalize(self._connection, shutil.rmtree, self._cache, ignore_errors=True)

    def add_project(self, number: int, inputs: Inputs, **options: Any) -> Project:
        """Takes Runs, numbered in order, or a folder. Options are add-project's, with underscores."""
        self._connection.change(
            "POST", "/projects", run_request(self._connection, inputs, options) | {"id": number}
        )
        return self.project(number)

    def project(self, number: int) -> Project:
        return Project(self._connection, number, self._cache)

    def projects(self) -> pandas.DataFrame:
        return _table(self._connection.get("/status")["projects"])

    def hosts(self) -> pandas.DataFrame:
        return _table(self._connection.get("/hosts")["hosts"])

    def ban(self, host: str) -> None:
        """Its results stay until invalidate() is called."""
        self._connection.change("PATCH", f"/hosts/{quote(host, safe='')}", {"banned": True})

    def unban(self, host: str) -> None:
        self._connection.change("PATCH", f"/hosts/{quote(host, safe='')}", {"banned": False})

    def invalidate(
        self, host: str, *, project: int | None = None, since: str | None = None, dry_run: bool = False
    ) -> Json:
        """Takes back its results and all that was built on them. Returns how much that is."""
        scope = {"project": project, "since": since, "dry_run": dry_run}
        return self._connection.change("POST", f"/hosts/{quote(host, safe='')}/invalidate", scope)


def _table(rows: list[Json]) -> pandas.DataFrame:
    return pandas.DataFrame(rows, columns=None if rows else ["id"]).set_index("id")
