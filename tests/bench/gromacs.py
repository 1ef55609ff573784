"""Times GROMACS on the molecules of an Amber system with three-site water, with everything on the card."""

import math
import os
import re
import subprocess
import time

import numpy
import openmm
from support.fast_path import HAS_CARD, box, plain, positions, velocities

from bench.bare import Reading, Speed

SYSTEMS = ("dhfr", "apoa1", "apoa1x4")


def rows(force, kind):
    """Each term's atoms and parameters, in OpenMM's units, which are GROMACS's too."""
    get = getattr(force, f"get{kind}Parameters")
    for index in range(getattr(force, f"getNum{kind}s")()):
        yield [getattr(value, "_value", value) for value in get(index)]


class Topology:
    """All that is not water is one molecule, which comes first."""

    def __init__(self, case):
        self.case, self.particles = case, list(rows(case.nonbonded, "Particle"))
        self.constraints = list(rows(case.system, "Constraint"))
        light = case.masses < 2
        hydrogens = [sorted(pair) for *pair, _ in self.constraints if light[pair].all()]
        self.waters = [atom for first, second in sorted(hydrogens) for atom in (first - 1, first, second)]
        self.solute = sorted(set(range(len(light))) - set(self.waters))
        self.numbers = {atom: number for number, atom in enumerate(self.solute, 1)}
        kinds = sorted({tuple(particle[1:]) for particle in self.particles})
        self.types = {kind: f"T{index}" for index, kind in enumerate(kinds)}

    def atoms(self, indices):
        yield "[ atoms ]"
        for number, atom in enumerate(indices, 1):
            charge, *kind = self.particles[atom]
            yield f"{number} {self.types[tuple(kind)]} 1 X X {number} {charge} {self.case.masses[atom]}"

    def section(self, title, terms):
        yield f"[ {title} ]"
        for atoms, *parameters in terms:
            if atoms[0] in self.numbers:
                yield " ".join(map(str, [*(self.numbers[atom] for atom in atoms), *parameters]))

    def lines(self):
        force = {type(each): each for each in self.case.system.getForces()}
        exceptions = list(rows(self.case.nonbonded, "Exception"))
        bonds = rows(force[openmm.HarmonicBondForce], "Bond")
        angles = rows(force[openmm.HarmonicAngleForce], "Angle")
        torsions = rows(force[openmm.PeriodicTorsionForce], "Torsion")
        yield from ("[ defaults ]", f"1 2 no 0.5 {1 / 1.2}", "[ atomtypes ]")
        yield from (f"{name} 0 0 A {sigma} {epsilon}" for (sigma, epsilon), name in self.types.items())
        yield from ("[ moleculetype ]", "Solute 0", *self.atoms(self.solute))
        sections = {
            "bonds": ((atoms, 1, length, k) for *atoms, length, k in bonds),
            "constraints": ((atoms, 1, length) for *atoms, length in self.constraints),
            "exclusions": ((row[:2],) for row in exceptions),
            "pairs": (
                (atoms, 1, sigma, depth) for *atoms, charges, sigma, depth in exceptions if charges or depth
            ),
            "angles": ((atoms, 1, math.degrees(angle), k) for *atoms, angle, k in angles),
            "dihedrals": ((atoms, 9, math.degrees(phase), k, turns) for *atoms, turns, phase, k in torsions),
        }
        for title, terms in sections.items():
            yield from self.section(title, terms)
        lengths = sorted({length for first, _, length in self.constraints if first in self.waters[:3]})
        yield from ("[ moleculetype ]", "Water 0", *self.atoms(self.waters[:3]))
        yield from ("[ settles ]", f"1 1 {lengths[0]} {lengths[1]}", "[ exclusions ]", "1 2 3", "2 3")
        yield from ("[ system ]", "benchmark", "[ molecules ]", "Solute 1", f"Water {len(self.waters) // 3}")

    def coordinates(self):
        """In the GROMOS-96 format, which keeps enough digits."""
        state, order = self.case.state, self.solute + self.waters
        yield from ("TITLE", "benchmark", "END")
        for title, vectors in (("POSITION", positions(state)), ("VELOCITY", velocities(state))):
            yield title
            for number, (x, y, z) in enumerate(vectors[order], 1):
                yield f"{1:5} {'X':5} {'X':5}{number:7}{x:15.9f}{y:15.9f}{z:15.9f}"
            yield "END"
        yield from ("BOX", "".join(f"{side:15.9f}" for side in numpy.diag(box(state))), "END")


def parameters(case, context, steps):
    """The same cutoff, Ewald parameter, grid and step. It has no Langevin dynamics on the card."""
    cutoff = float(plain(case.nonbonded.getCutoffDistance()))
    alpha, *grid = case.nonbonded.getPMEParametersInContext(context)
    has_barostat = any(isinstance(force, openmm.MonteCarloBarostat) for force in case.system.getForces())
    return {
        **{"coulombtype": "pme", "rcoulomb": cutoff, "rvdw": cutoff, "ewald-rtol": math.erfc(alpha * cutoff)},
        **{f"fourier-n{axis}": points for axis, points in zip("xyz", grid, strict=True)},
        **{"vdw-modifier": "none", "coulomb-modifier": "none", "dispcorr": "enerpres", "continuation": "yes"},
        **{"dt": float(plain(case.integrator.getStepSize())), "nsteps": steps, "mass-repartition-factor": 3},
        **{"nstcalcenergy": 1000, "nstenergy": 0, "nstcomm": 1000, "nstlog": 0},
        **{"tcoupl": "v-rescale", "tc-grps": "System", "tau-t": 1, "ref-t": 300, "nsttcouple": 100},
        **{"pcoupl": "c-rescale" if has_barostat else "no", "nstpcouple": 25, "tau-p": 5, "ref-p": 1},
        "compressibility": 4.5e-5,
    }


class Gromacs:
    """Getting ready uses no GPU. `run` is stock OpenMM's, at the case's state."""

    def __init__(self, program, case, run, folder):
        self.program, self.folder = program, folder
        folder.mkdir(parents=True)
        topology = Topology(case)
        options = (f"{name} = {value}" for name, value in parameters(case, run.context, -1).items())
        for name, lines in {
            "topol.top": topology.lines(),
            "conf.g96": topology.coordinates(),
            "grompp.mdp": options,
        }.items():
            (folder / name).write_text("\n".join(lines) + "\n")
        subprocess.run(
            self.command("grompp", "-c", "conf.g96", "-maxwarn", "9"),
            cwd=folder,
            check=True,
            capture_output=True,
        )
        self.expected_energy = float(plain(run.context.getState(energy=True).getPotentialEnergy()))

    def command(self, *arguments):
        return [self.program, "-quiet", "-nobackup", *map(str, arguments)]

    def speed(self, steps):
        """Of the second half of the steps."""
        on_card = [word for task in ("nb", "pme", "bonded", "update") for word in (f"-{task}", "gpu")]
        options = ["-ntmpi", 1, "-ntomp", min(8, os.cpu_count()), "-notunepme", "-nstlist", 100, "-noconfout"]
        command = self.command("mdrun", "-nsteps", steps, "-resethway", *options, *on_card * HAS_CARD)
        readings = []
        environment = os.environ | {"GMX_CUDA_GRAPH": "1"}
        with open(self.folder / "output", "w") as output:
            process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=output, stderr=output
            )
            while process.poll() is None:
                readings.append(Reading.now())
                time.sleep(0.02)
        assert process.returncode == 0, (self.folder / "output").read_text()
        log = (self.folder / "md.log").read_text()
        self.check_energy(log)
        seconds = float(re.search(r"Time:\s+\S+\s+(\S+)", log)[1])
        ns_per_day = float(re.search(r"Performance:\s+(\S+)", log)[1])
        # The card is surely at work from before the second half until a while before the process ends.
        busy = [each for each in readings if 0.5 < (readings[-1].seconds - each.seconds) / seconds < 1.5]
        return Speed.between(busy[0], busy[-1], ns_per_day / 86400 * (busy[-1].seconds - busy[0].seconds))

    def check_energy(self, log):
        """Its first potential energy shows that it has the same molecules."""
        names, values = re.search(r"(.*Potential.*)\n(.*)", log[log.index("Energies (kJ/mol)") :]).groups()
        energy = float(values.split()[names.index("Potential") // 15])
        assert math.isclose(energy, self.expected_energy, rel_tol=1e-3), (energy, self.expected_energy)
