"""The fast path's platform in this process: on the card if there is one, and otherwise on the emulator.

case = Case("amber")                  # one of bench.inputs, which a test may change
run = case.start(fast_platform())
run.step(10)
errors = case.force_errors(run.state())
"""

import functools
import os
import shutil
from dataclasses import dataclass

import numpy
import openmm
import pytest
from bench import inputs

from support.core import CORE
from support.paths import BUILD, is_sanitized

HAS_CARD = shutil.which("nvidia-smi") is not None
EMULATED = BUILD / "tests/support/emulator/emulated_fast_path.so"
COMPILED = BUILD / "tests/support/emulator/compiled_fast_path.so"
EVERYTHING = {"positions": True, "velocities": True, "forces": True, "energy": True, "parameters": True}


@functools.cache
def fast_platform():
    if is_sanitized() and "san.so" not in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("a sanitized plugin needs the sanitizer's library and libstdc++ in LD_PRELOAD")
    names = [
        openmm.Platform.getPlatform(index).getName() for index in range(openmm.Platform.getNumPlatforms())
    ]
    if "PleatCUDA" not in names:
        openmm.Platform.loadPluginLibrary(
            str(CORE / "lib/plugins/libOpenMMPleatCUDA.so" if HAS_CARD else EMULATED)
        )
    return openmm.Platform.getPlatform("PleatCUDA")


def stock_platform():
    return openmm.Platform.getPlatform("CUDA" if HAS_CARD else "CPU")


def reference_platform():
    return openmm.Platform.getPlatform("Reference")


def plain(quantity):
    """In OpenMM's own units."""
    return numpy.asarray(quantity.value_in_unit_system(openmm.unit.md_unit_system))


def positions(state):
    return plain(state.getPositions(asNumpy=True))


def velocities(state):
    return plain(state.getVelocities(asNumpy=True))


def forces(state):
    return plain(state.getForces(asNumpy=True))


def box(state):
    return plain(state.getPeriodicBoxVectors(asNumpy=True))


def potential(state):
    return float(plain(state.getPotentialEnergy()))


def kinetic(state):
    return float(plain(state.getKineticEnergy()))


def nearest_images(vectors, cell):
    for axis in (2, 1, 0):
        vectors = vectors - numpy.round(vectors[..., axis : axis + 1] / cell[axis, axis]) * cell[axis]
    return vectors


@dataclass
class Run:
    integrator: openmm.Integrator
    context: openmm.Context

    def step(self, steps):
        self.integrator.step(steps)
        return self

    def state(self):
        return self.context.getState(**EVERYTHING)

    def figure(self, name):
        return float(self.context.getPlatform().getPropertyValue(self.context, name))


class Case:
    def __init__(self, name, integrator=None):
        self.system, self.integrator, self.state = (
            openmm.XmlSerializer.deserialize(inputs.read(name, part)) for part in inputs.PARTS
        )
        self.integrator = integrator or self.integrator
        self._reference = None

    @property
    def nonbonded(self):
        return next(force for force in self.system.getForces() if isinstance(force, openmm.NonbondedForce))

    def remove(self, kind):
        for index in reversed(range(self.system.getNumForces())):
            if isinstance(self.system.getForce(index), kind):
                self.system.removeForce(index)

    def set_barostat(self, wanted):
        """A System that has one keeps its own."""
        if not wanted:
            self.remove(openmm.MonteCarloBarostat)
        elif not any(isinstance(force, openmm.MonteCarloBarostat) for force in self.system.getForces()):
            self.system.addForce(openmm.MonteCarloBarostat(1, 300, 25))

    def start(self, platform, precision="mixed", seed=1, state=None, pins_pme=True):
        """A GPU's run also pins its PME parameters in the System, so that Reference computes the same sum."""
        integrator = openmm.XmlSerializer.clone(self.integrator)
        for source in (integrator, *self.system.getForces()):
            if hasattr(source, "setRandomNumberSeed"):
                source.setRandomNumberSeed(seed)
        on_gpu = "Precision" in platform.getPropertyNames()
        context = openmm.Context(
            self.system, integrator, platform, {"Precision": precision} if on_gpu else {}
        )
        context.setState(state or self.state)
        if on_gpu and pins_pme:
            self.nonbonded.setPMEParameters(*self.nonbonded.getPMEParametersInContext(context))
        return Run(integrator, context)

    def on_reference(self, state):
        """Reference's forces and energies at the same positions."""
        self._reference = self._reference or self.start(reference_platform())
        self._reference.context.setState(state)
        return self._reference.state()

    def force_errors(self, state, reference):
        """The length of each atom's error. A molecule with a pair so near the cutoff that rounding decides
        its side has none."""
        errors = numpy.linalg.norm(forces(state) - forces(reference), axis=1)
        suspects = numpy.flatnonzero(errors > 0.02)[:200]
        for atom in suspects[self.gaps_to_cutoff(state, suspects) < 5e-7]:
            errors[[atom, *self._parents(int(atom))]] = 0
        return errors

    def gaps_to_cutoff(self, state, atoms):
        """For each of these atoms, how near its distance from any other comes to the cutoff."""
        places, cell, cutoff = positions(state), box(state), float(plain(self.nonbonded.getCutoffDistance()))
        distances = (numpy.linalg.norm(nearest_images(places - places[atom], cell), axis=1) for atom in atoms)
        return numpy.array([abs(each - cutoff).min() for each in distances])

    def _parents(self, atom):
        if not self.system.isVirtualSite(atom):
            return []
        site = self.system.getVirtualSite(atom)
        return [site.getParticle(index) for index in range(site.getNumParticles())]

    def constraint_error(self, state):
        """The largest, as a share of the length."""
        first, second, lengths = self._constraints
        places = positions(state)
        return abs(numpy.linalg.norm(places[first] - places[second], axis=1) / lengths - 1).max(initial=0)

    @functools.cached_property
    def _constraints(self):
        each = [
            self.system.getConstraintParameters(index) for index in range(self.system.getNumConstraints())
        ]
        each = [(a, b, length._value) for a, b, length in each if self.masses[a] > 0]
        return [
            numpy.array([row[column] for row in each], kind) for column, kind in enumerate((int, int, float))
        ]

    @functools.cached_property
    def masses(self):
        return numpy.array(
            [self.system.getParticleMass(atom)._value for atom in range(self.system.getNumParticles())]
        )

    @property
    def degrees_of_freedom(self):
        drift = any(isinstance(force, openmm.CMMotionRemover) for force in self.system.getForces())
        return 3 * numpy.count_nonzero(self.masses) - len(self._constraints[0]) - 3 * drift


def assert_agrees(case, state):
    """A pair that is missed at the cutoff changes two forces by about 0.3 kJ/mol/nm."""
    reference = case.on_reference(state)
    errors = case.force_errors(state, reference)
    assert numpy.sqrt(numpy.mean(errors**2)) < 0.004 and errors.max() < 0.03
    assert potential(state) == pytest.approx(potential(reference), abs=0.1)
    assert kinetic(state) == pytest.approx(kinetic(reference), abs=0.01)


def assert_same_motion(state, expected):
    assert positions(state) == pytest.approx(positions(expected), abs=2e-5)
    assert velocities(state) == pytest.approx(velocities(expected), abs=3e-3)
