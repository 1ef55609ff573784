import shutil

import pytest
from support.core import stand_in_core
from support.fast_path import EMULATED
from support.fast_rig import FAST, Rig


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return stand_in_core(tmp_path_factory.mktemp("stand-in"), ("CUDA", "OpenCL", FAST))


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    home = stand_in_core(tmp_path_factory.mktemp("emulated"))
    shutil.copy(EMULATED, home / f"lib/plugins/libOpenMM{FAST}.so")
    return home


@pytest.fixture
def real(tmp_path, emulated):
    return Rig(tmp_path, emulated)


@pytest.fixture
def rig(tmp_path, stand_in):
    rig = Rig(tmp_path, stand_in)
    rig.droplet()
    return rig
