"""OpenMM's own CUDA kernels, on the library that takes cuFFT's place."""

import multiprocessing
import os
from pathlib import Path

import numpy
import pytest
from support.fast_path import HAS_CARD, Case, forces, stock_platform
from support.paths import OWN_CUFFT

pytestmark = pytest.mark.skipif(not HAS_CARD, reason="there is no NVIDIA GPU")


def forces_on_the_card(precision, method):
    case = Case("amber")
    case.nonbonded.setNonbondedMethod(getattr(case.nonbonded, method))
    found = forces(case.start(stock_platform(), precision, pins_pme=False).state())
    return found, str(OWN_CUFFT) in Path(f"/proc/{os.getpid()}/maps").read_text()


@pytest.mark.parametrize(
    ("precision", "method", "most"),
    [("mixed", "PME", 2e-3), ("single", "LJPME", 2e-3), ("double", "PME", 1e-8)],
)
def test_the_forces_are_those_with_nvidias(monkeypatch, precision, method, most):
    processes = multiprocessing.get_context("spawn")
    with processes.Pool(1) as usual:
        monkeypatch.setenv("LD_PRELOAD", str(OWN_CUFFT))
        with processes.Pool(1) as own:
            started = [pool.apply_async(forces_on_the_card, (precision, method)) for pool in (usual, own)]
            (expected, usual_has_it), (found, own_has_it) = (each.get() for each in started)

    error = numpy.sqrt(((found - expected) ** 2).sum(axis=1).mean())
    print(f"{precision} {method}: {error:.2g} kJ/mol/nm")
    assert (usual_has_it, own_has_it) == (False, True) and error < most
