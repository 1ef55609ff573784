"""The free energy of stiffening harmonic springs, by MBAR, against its exact value.

Usage: python free_energy.py URL PROJECT, with a token in PLEAT_TOKEN. It needs pymbar.
"""

import math
import sys

import numpy
import openmm
import pandas
import pleat
import pymbar

BEADS = 10
# In kJ/mol/nm², at lambda 0 and 1.
SOFT, STIFF = 1000, 4000
LAMBDAS = [0, 0.2, 0.5, 1]
# In kT. Each coordinate adds half the logarithm of the ratio.
EXACT = 3 * BEADS / 2 * math.log(STIFF / SOFT)


def springs(value: float) -> openmm.System:
    force = openmm.CustomCompoundBondForce(
        1, f"({SOFT} + {STIFF - SOFT} * lambda) * (x1^2 + y1^2 + z1^2) / 2"
    )
    force.addGlobalParameter("lambda", value)
    force.addEnergyParameterDerivative("lambda")
    system = openmm.System()
    for _ in range(BEADS):
        force.addBond([system.addParticle(12)])
    system.addForce(force)
    return system


def window(value: float) -> pleat.Run:
    return pleat.Run(
        f"lambda={value}",
        springs(value),
        openmm.LangevinMiddleIntegrator(300, 10, 0.01),
        positions=numpy.random.default_rng(1).normal(0, 0.03, (BEADS, 3)),
        # Rows that are 0.6 ps apart are as good as independent here.
        settings={"numSteps": 24000, "xtcFreq": 2400, "energyFreq": 60, "energyStates": {"lambda": LAMBDAS}},
        metadata={"lambda": value},
    )


def estimate(energies: pandas.DataFrame) -> tuple[float, float]:
    """The free energy from the first state to the last, and its standard error, in kT."""
    u_kn = energies.filter(like="u(").to_numpy().T
    n_k = numpy.bincount(energies["state"], minlength=len(u_kn))
    differences = pymbar.MBAR(u_kn, n_k).compute_free_energy_differences()
    return differences["Delta_f"][0, -1], differences["dDelta_f"][0, -1]


def main(url: str, number: int) -> None:
    project = pleat.Lab(url).add_project(number, map(window, LAMBDAS), title="Springs")
    project.wait()
    value, error = estimate(project.energies())
    print(f"Free energy: {value:.3f} +- {error:.3f} kT; exact: {EXACT:.3f} kT")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
