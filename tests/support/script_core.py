"""Shell scripts that keep the v8 launch contract and nothing more, as a stock core does."""

from support.v8_server import core_archive

ECHO = "cp wudata_01.dat wuresults_01.dat; exit 100"


def script_core(body=ECHO, info="exit 0", files=None, **options):
    """An archive whose core runs `body` in its unit's folder."""
    script = f'#!/bin/sh\nif [ "$1" = --info ]; then {info}; fi\ncd "./$2" || exit 115\n{body}\n'
    return core_archive({"FahCore_50": script.encode(), **(files or {})}, **options)
