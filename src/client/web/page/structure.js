// Works out what to draw from bare elements and bonds: a core's files name no residues.

import { sum } from "./format.js";

const [HYDROGEN, CARBON, NITROGEN, OXYGEN] = [1, 6, 7, 8];

/** @typedef {{n: number, ca: number, c: number, o: number}} Residue Indices of the backbone's atoms. */

/**
 * The heavy atoms' bonds to each other.
 * @param {Topology} topology
 */
export function neighboursIn({ atoms, bonds }) {
  const neighbours = atoms.map(() => /** @type {number[]} */ ([]));
  for (const [a, b] of bonds) {
    if (atoms[a][4] > HYDROGEN && atoms[b][4] > HYDROGEN && !neighbours[a].includes(b)) {
      neighbours[a].push(b);
      neighbours[b].push(a);
    }
  }
  return neighbours;
}

/**
 * Water and ions have one heavy atom each, so this leaves them out along with the hydrogens.
 * @param {number[][]} neighbours
 */
export const soluteOf = (neighbours) =>
  neighbours.flatMap((bonded, atom) => (bonded.length > 0 ? [atom] : []));

/**
 * Runs of N–C–C=O, each joined to the next by a peptide bond.
 * @param {Topology} topology
 * @param {number[][]} neighbours
 */
export function chainsIn({ atoms }, neighbours) {
  /** @type {(atom: number, element: number) => number[]} */
  const bonded = (atom, element) => neighbours[atom].filter((other) => atoms[other][4] === element);
  /** @type {Map<number, Residue>} */
  const byNitrogen = new Map();
  atoms.forEach((atom, c) => {
    const o =
      atom[4] === CARBON && neighbours[c].length === 3
        ? bonded(c, OXYGEN).find((other) => neighbours[other].length === 1)
        : undefined;
    if (o === undefined) return;
    for (const ca of bonded(c, CARBON))
      for (const n of bonded(ca, NITROGEN)) byNitrogen.set(n, { n, ca, c, o });
  });
  /** @param {Residue} residue */
  const after = (residue) => byNitrogen.get(bonded(residue.c, NITROGEN)[0]);
  const residues = [...byNitrogen.values()];
  const followers = new Set(residues.map(after));
  const unused = new Set(residues);
  /** @type {Residue[][]} */
  const chains = [];
  // A ring has no first residue, so what is left over starts anywhere.
  for (const first of [...residues.filter((residue) => !followers.has(residue)), ...residues]) {
    const chain = [];
    for (
      let /** @type {Residue | undefined} */ residue = first;
      residue && unused.delete(residue);
      residue = after(residue)
    )
      chain.push(residue);
    if (chain.length >= 3) chains.push(chain);
  }
  return chains;
}

/**
 * "h" for helix, "s" for strand or "c" for coil, from the distances between alpha carbons in nm.
 * @param {Residue[]} chain
 * @param {Vector[]} frame
 */
export function shapesOf(chain, frame) {
  /** @type {(i: number, ahead: number) => number} */
  const span = (i, ahead) => Math.hypot(...minus(frame[chain[i].ca], frame[chain[i + ahead].ca]));
  const shapes = chain.map(() => "c");
  for (let i = 0; i + 4 < chain.length; ++i) {
    if (span(i, 3) < 0.6 && span(i, 4) < 0.7) shapes.fill("h", i + 1, i + 5);
    else if (span(i, 3) > 0.93 && span(i, 4) > 1.2) shapes.fill("s", i + 1, i + 4);
  }
  return shapes;
}

/** @type {(a: Vector, b: Vector) => Vector} */
const minus = (a, b) => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
/** @type {(a: Vector, b: Vector) => number} */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
/** @type {(a: Vector, b: Vector) => Vector} */
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
/** @type {(component: (axis: number) => number) => Vector} */
const vector = (component) => [component(0), component(1), component(2)];

/**
 * Centres the positions, and turns them to lie on `reference`, so that drift and tumbling do not show.
 * @param {Vector[]} positions
 * @param {Vector[]} [reference] Centred already.
 */
export function settle(positions, reference) {
  const centre = vector((axis) => sum(positions.map((position) => position[axis])) / positions.length);
  let points = positions.map((position) => minus(position, centre));
  // Each round turns by the best angle about the axis of the torque that springs to the reference would give.
  for (let round = 0; reference && round < 12; ++round) {
    const torques = points.map((point, i) => cross(point, reference[i]));
    const torque = vector((axis) => sum(torques.map((each) => each[axis])));
    const strength = Math.hypot(...torque);
    if (strength < 1e-6) break;
    const pivot = vector((axis) => torque[axis] / strength);
    const angle = Math.atan2(
      strength,
      sum(points.map((point, i) => dot(point, reference[i]) - dot(pivot, point) * dot(pivot, reference[i]))),
    );
    const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
    points = points.map((point) => {
      const sideways = cross(pivot, point);
      return vector(
        (axis) => point[axis] * cos + sideways[axis] * sin + pivot[axis] * dot(pivot, point) * (1 - cos),
      );
    });
    if (angle < 0.002) break;
  }
  return points;
}
