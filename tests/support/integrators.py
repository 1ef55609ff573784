"""The integrators that real units use."""

import math

import openmm

KELVIN = 300
# kJ/mol/K
GAS_CONSTANT = 0.00831446261815324


def langevin_middle(step_ps):
    return openmm.LangevinMiddleIntegrator(KELVIN, 1, step_ps)


def splitting(step_ps, order="VRORV", friction=1, **more):
    """A Langevin splitting as a CustomIntegrator. Folding@home's units have one of this form.

    Keywords name further letters, and the functions that add their computations.
    """
    integrator = openmm.CustomIntegrator(step_ps)
    integrator.setConstraintTolerance(1e-8)
    kept = math.exp(-friction * step_ps / order.count("O"))
    for name, value in {
        "kT": GAS_CONSTANT * KELVIN,
        "a": kept,
        "b": math.sqrt(1 - kept**2),
        "is_new": 1,
    }.items():
        integrator.addGlobalVariable(name, value)
    integrator.addPerDofVariable("sigma", 0)
    integrator.addPerDofVariable("free", 0)
    integrator.addUpdateContextState()
    integrator.beginIfBlock("is_new = 1")
    integrator.addComputePerDof("sigma", "sqrt(kT/m)")
    integrator.addComputeGlobal("is_new", "0")
    integrator.endBlock()
    for letter in order:
        if letter in more:
            more[letter](integrator)
            continue
        share = f"(dt/{order.count(letter)})"
        if letter == "R":
            integrator.addComputePerDof("x", f"x + {share}*v")
            integrator.addComputePerDof("free", "x")
            integrator.addConstrainPositions()
        kicks = {"V": f"v + {share}*f/m", "O": "a*v + b*sigma*gaussian", "R": f"v + (x - free)/{share}"}
        integrator.addComputePerDof("v", kicks[letter])
        integrator.addConstrainVelocities()
    return integrator


def compound(*members, current=0):
    integrator = openmm.CompoundIntegrator()
    for member in members:
        integrator.addIntegrator(member)
    integrator.setCurrentIntegrator(current)
    return integrator


def switching(steps):
    """Velocity Verlet that raises lambda by 1 in that many steps, and sums the work in `work`."""
    integrator = openmm.CustomIntegrator(0.002)
    integrator.addGlobalVariable("work", 0)
    integrator.addComputeGlobal("work", "work - energy")
    integrator.addComputeGlobal("lambda", f"lambda + 1 / {steps}")
    integrator.addComputeGlobal("work", "work + energy")
    integrator.addComputePerDof("v", "v + dt * f / m / 2")
    integrator.addComputePerDof("x", "x + dt * v")
    integrator.addComputePerDof("v", "v + dt * f / m / 2")
    return integrator
