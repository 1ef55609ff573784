"""A core with the fast path, on a machine with one stand-in card."""

from support import systems
from support.core import Core
from support.drivers import Machine, nvidia
from support.fast_path import Case

FAST = "PleatCUDA"


class Rig:
    def __init__(self, folder, home):
        self.home, self.out, self.inputs = home, folder / "out", folder / "inputs"
        self.machine, self.card = Machine(folder / "machine"), nvidia()
        self.machine.add(self.card)
        self.machine.cuda([self.card])
        self.machine.opencl([self.card])

    def launch(self, *arguments):
        card = ["-gpu-uuid", self.card.uuid, "-cuda-device", 0, "-opencl-device", 0]
        environment = self.machine.environment(OPENMM_CACHE_DIR=self.machine.root)
        return Core(self.out, *card, *arguments, home=self.home, env=environment)

    def fold(self, *arguments):
        return self.launch("-inputs", self.inputs, *arguments)

    def water(self, steps, integrator=None, *forces, **options):
        case = Case("water", integrator)
        case.integrator.setRandomNumberSeed(7)
        for force in forces:
            case.system.addForce(force)
        systems.write_unit(
            self.inputs, case.system, case.integrator, case.state, steps, precision="mixed", **options
        )

    def droplet(self, steps=200, **options):
        systems.droplet(self.inputs, steps, **({"checkpointFreq": 40, "xtcFreq": 20} | options))
