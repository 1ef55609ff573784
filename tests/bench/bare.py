"""The yardstick: a loop around Integrator.step, and nothing else."""

import ctypes
import functools
import time
from dataclasses import dataclass

import openmm
from support.fast_path import HAS_CARD, Case, plain, stock_platform

from bench import inputs

SLICE = 250 if HAS_CARD else 10


@functools.cache
def _card():
    nvml, handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    assert nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(handle)) == 0
    return nvml, handle


def card_joules():
    """What the card has used since its driver was loaded."""
    millijoules = ctypes.c_ulonglong()
    if HAS_CARD:
        nvml, handle = _card()
        assert nvml.nvmlDeviceGetTotalEnergyConsumption(handle, ctypes.byref(millijoules)) == 0
    return millijoules.value / 1000


@dataclass(frozen=True)
class Reading:
    seconds: float
    joules: float

    @staticmethod
    def now():
        return Reading(time.monotonic(), card_joules())


@dataclass(frozen=True)
class Speed:
    ns_per_day: float
    joules_per_ns: float

    @staticmethod
    def between(first, last, ns):
        return Speed(ns / (last.seconds - first.seconds) * 86400, (last.joules - first.joules) / ns)


def bare_loop(run, seconds):
    def time_ns():
        """Asking for the energy waits until the card has finished."""
        return float(plain(run.context.getState(energy=True).getTime())) / 1000

    run.step(2 * SLICE)
    start_ns, start = time_ns(), Reading.now()
    while time.monotonic() - start.seconds < seconds:
        run.step(SLICE)
    ns = time_ns() - start_ns
    return Speed.between(start, Reading.now(), ns)


def settle(case, run):
    """Minimises and warms up a state that has no velocities yet, and makes that the case's."""
    if not case.state.getDataTypes() & openmm.State.Velocities:
        openmm.LocalEnergyMinimizer.minimize(run.context, 100, 200)
        run.context.setVelocitiesToTemperature(300, 1)
        run.step(4 * SLICE)
        run.context.setTime(0)
        run.context.setStepCount(0)
        case.state = run.context.getState(positions=True, velocities=True)


def write_unit(case, folder):
    folder.mkdir(parents=True)
    for part in inputs.PARTS:
        (folder / f"{part}.xml").write_text(openmm.XmlSerializer.serialize(getattr(case, part)))
    return folder


def write_settled_unit(name, folder):
    case = Case(name)
    settle(case, case.start(stock_platform(), pins_pme=False))
    return write_unit(case, folder)
