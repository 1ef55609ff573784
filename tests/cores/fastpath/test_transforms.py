"""The library that takes cuFFT's place, on the emulated card. tests/gpu runs it under OpenMM."""

import ctypes
import os
import re
import subprocess
import sys

import numpy
import pytest
from support import fast_path
from support.core import CORE
from support.paths import OWN_CUFFT, is_sanitized

pytestmark = pytest.mark.skipif(
    not fast_path.EMULATED.exists() or is_sanitized(), reason="it needs the emulator, without a sanitizer"
)

TYPES = {"R2C": 0x2A, "C2R": 0x2C, "C2C": 0x29, "D2Z": 0x6A, "Z2D": 0x6C, "Z2Z": 0x69}


@pytest.fixture
def library():
    """The emulated card's memory is the host's."""
    library = ctypes.CDLL(str(fast_path.EMULATED))
    library.cuCtxPushCurrent_v2(None)
    yield library
    library.cuCtxPopCurrent_v2(None)


def transform(library, kind, sizes, given, like, *direction):
    plan, result = ctypes.c_int(), numpy.full_like(like, numpy.nan, order="C")
    assert library.cufftPlan3d(ctypes.byref(plan), *sizes, TYPES[kind]) == 0
    addresses = (array.ctypes.data_as(ctypes.c_void_p) for array in (given, result))
    assert library.cufftSetStream(plan, None) == 0
    assert getattr(library, f"cufftExec{kind}")(plan, *addresses, *direction) == 0
    assert library.cufftDestroy(plan) == 0
    return result


def assert_near(found, expected):
    assert abs(found - expected).max() < 20 * numpy.finfo(found.dtype).eps * abs(expected).max()


@pytest.mark.parametrize(
    ("sizes", "real"),
    [((7, 9, 45), "f4"), ((6, 56, 10), "f4"), ((540, 6, 64), "f4"), ((15, 21, 288), "f8")],
    ids=str,
)
def test_a_real_grid_is_transformed_as_numpy_does_it_and_back(library, sizes, real):
    forward, inverse = ("R2C", "C2R") if real == "f4" else ("D2Z", "Z2D")
    grid = numpy.random.default_rng(1).normal(size=sizes).astype(real)
    expected = numpy.fft.rfftn(grid.astype("f8"))

    waves = transform(library, forward, sizes, grid, expected.astype(numpy.result_type(real, "c8")))

    assert_near(waves, expected)
    assert_near(transform(library, inverse, sizes, waves, grid), grid * grid.size)


@pytest.mark.parametrize(("kind", "precision"), [("C2C", "c8"), ("Z2Z", "c16")])
def test_a_complex_grid_is_transformed_either_way_and_left_as_it_was(library, kind, precision):
    sizes = (12, 7, 50)
    grid = (numpy.random.default_rng(1).normal(size=(*sizes, 2)) @ [1, 1j]).astype(precision)
    exact = grid.astype("c16")

    assert_near(transform(library, kind, sizes, grid, grid, -1), numpy.fft.fftn(exact))
    assert_near(transform(library, kind, sizes, grid, grid, 1), numpy.fft.ifftn(exact) * grid.size)


def test_a_size_that_it_cannot_split_is_an_error_with_its_cause(library, capfd):
    assert library.cufftPlan3d(ctypes.byref(ctypes.c_int()), 8, 17, 8, TYPES["R2C"]) == 5
    assert "cannot have 17 points" in capfd.readouterr().err


def test_it_has_each_function_that_the_cores_plugins_ask_cufft_for():
    def symbols(which, *files):
        listing = subprocess.check_output(["nm", "-D", which, *files], text=True)
        return set(re.findall(r"(cufft\w+)@+(\S+)", listing))

    needed = symbols("--undefined-only", *CORE.glob("lib/plugins/*CUDA.so"))

    assert symbols("--defined-only", OWN_CUFFT) == needed and len(needed) == 9


def test_nvrtc_compiles_it(tmp_path):
    script = f"""
import ctypes
library = ctypes.CDLL("{fast_path.COMPILED}")
library.cuCtxPushCurrent_v2(None)
assert library.cufftPlan3d(ctypes.byref(ctypes.c_int()), 56, 45, 720, {TYPES["D2Z"]}) == 0
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"OPENMM_CACHE_DIR": str(tmp_path)}, check=True
    )

    assert [b"-arch sm_75 " in path.read_bytes() for path in tmp_path.glob("*.cubin")] == [True]
