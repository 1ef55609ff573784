"""A whole campaign, by a researcher who has only the lab's URL, its TLS certificate and a token.

It prints what it found as JSON.
"""

import json
import sys
import time

import free_energy
import pleat

lab = pleat.Lab(sys.argv[1])
project = lab.add_project(int(sys.argv[2]), map(free_energy.window, free_energy.LAMBDAS[:3]))
project.wait(poll_s=0.2)
while not (hosts := lab.hosts())["disputed"].any():
    time.sleep(0.2)

# The last window begins where the one before it ended, which the junk host had no part in.
stiffest = pleat.Run("stiffest", free_energy.springs(1), start=pleat.Start("lambda=0.5", gen=0))
project.add_runs(stiffest, priority=1)
project.extend(run="lambda=0", gens=2)
project.wait(poll_s=0.2)
tainted = free_energy.estimate(project.energies())

for host in hosts.index[hosts["disputed"] > 0]:
    lab.ban(host)
    taken_back = lab.invalidate(host)
project.wait(poll_s=0.2)

trajectory = project.trajectory("lambda=0")
found = {
    "tainted": tainted,
    "clean": free_energy.estimate(project.energies()),
    "exact": free_energy.EXACT,
    "taken_back": taken_back,
    "users": sorted({result.user for result in project.results()}),
    "times": trajectory.time.tolist(),
    "squares": (trajectory.xyz**2).sum(axis=(1, 2)).tolist(),
    "potentials": project.energies(run=0)["potential"][39::40].tolist(),
}
print(json.dumps(found))
