// Draws one molecule with 3Dmol.js: ribbons for proteins, sticks for side chains and all else.

import { colour } from "./dom.js";
import { createViewer } from "./lib/3dmol.js";
import { chainsIn, neighboursIn, settle, shapesOf, soluteOf } from "./structure.js";

/** @typedef {import("./lib/3dmol.js").AtomSpec} Atom */

const ANGSTROMS_IN_NM = 10;
/** Past this many atoms, side chains would hide the fold and slow the drawing. */
const MOST_ATOMS_WITH_SIDE_CHAINS = 1500;
/** A membrane has more, and is drawn with lines. */
const MOST_STICKS = 3000;
const RIBBON = [
  [0x2b, 0x6c, 0xc4],
  [0x14, 0xa3, 0x92],
  [0x9c, 0xc4, 0x5a],
  [0xf0, 0xb0, 0x3e],
  [0xe2, 0x62, 0x4c],
];
/** @type {Partial<Record<string, number>>} */
const ELEMENTS = { N: 0x6f93d8, O: 0xe08078, S: 0xdcc055, P: 0xe59a4d };

/** @param {number} share From 0 at the first residue to 1 at the last. */
function ribbonColour(share) {
  const at = Math.min(share, 0.999) * (RIBBON.length - 1);
  const [from, to] = RIBBON.slice(Math.floor(at));
  return from.reduce((rgb, channel, i) => rgb * 256 + Math.round(channel + (to[i] - channel) * (at % 1)), 0);
}

/**
 * The solute's atoms by their index in the topology, in the order that ribbons need.
 * @param {Topology} topology
 * @param {Vector[]} frame
 */
function describe(topology, frame) {
  const neighbours = neighboursIn(topology);
  const solute = soluteOf(neighbours);
  const chains = chainsIn(topology, neighbours);
  const residues = chains.flat().length;
  const stick = { radius: solute.length > MOST_ATOMS_WITH_SIDE_CHAINS || chains.length === 0 ? 0.25 : 0.11 };
  const hasSideChains = solute.length <= MOST_ATOMS_WITH_SIDE_CHAINS;
  /** @type {Map<number, Atom>} */
  const atoms = new Map();
  /** @type {(index: number, more: Atom) => void} */
  const add = (index, more) => {
    const elem = topology.atoms[index][0];
    const bonds = neighbours[index];
    atoms.set(index, {
      index,
      elem,
      bonds,
      bondOrder: bonds.map(() => 1),
      color: ELEMENTS[elem] ?? 0xa5aeac,
      ...more,
    });
  };
  let resi = 0;
  chains.forEach((chain, number) => {
    const shapes = shapesOf(chain, frame);
    chain.forEach(({ ca, o }, i) => {
      const cartoon = { color: ribbonColour(resi++ / residues), arrows: true };
      const residue = { resn: "UNK", resi, chain: String(number), ss: shapes[i] };
      add(ca, { ...residue, atom: "CA", style: hasSideChains ? { cartoon, stick } : { cartoon } });
      add(o, { ...residue, atom: "O", style: { cartoon } });
    });
  });
  const hidden = new Set(chains.flat().flatMap(({ n, c }) => [n, c]));
  // A set's loop also visits what is added to it, so this spreads over every side chain.
  if (!hasSideChains) for (const atom of hidden) for (const other of neighbours[atom]) hidden.add(other);
  const others = solute.length - hidden.size > MOST_STICKS ? { line: {} } : { stick };
  for (const index of solute) {
    const hangsOffBackbone = neighbours[index].every((other) => hidden.has(other));
    if (!atoms.has(index) && !hidden.has(index) && !hangsOffBackbone) add(index, { style: others });
  }
  return { atoms, size: solute.length };
}

export class Scene {
  /** @type {Map<number, Atom>} */
  #atoms = new Map();
  /** @type {Vector[] | undefined} */
  #reference;
  /** @type {WeakMap<Vector[], Vector[]>} */
  #settled = new WeakMap();

  /**
   * Throws if the browser has no WebGL.
   * @param {HTMLElement} stage
   */
  constructor(stage) {
    this.stage = stage;
    this.viewer = createViewer(stage, {
      antialias: true,
      backgroundColor: colour("card"),
      cartoonQuality: 8,
    });
    new ResizeObserver(() => stage.clientWidth > 0 && this.viewer.resize()).observe(stage);
  }

  /**
   * Returns how many heavy atoms the solute has.
   * @param {Topology} topology
   * @param {Vector[]} frame
   */
  load(topology, frame) {
    const { atoms, size } = describe(topology, frame);
    this.#atoms = atoms;
    this.#settled = new WeakMap();
    this.#reference = undefined;
    if (this.#atoms.size > 0) {
      this.#reference = this.#settle(frame);
      this.draw(frame);
      this.viewer.zoomTo();
      this.viewer.zoom(Math.min(1, this.stage.clientWidth / this.stage.clientHeight));
    }
    return size;
  }

  /** @param {Vector[]} frame */
  #settle(frame) {
    const points =
      this.#settled.get(frame) ??
      settle(
        [...this.#atoms.keys()].map((index) => frame[index]),
        this.#reference,
      );
    this.#settled.set(frame, points);
    return points;
  }

  /** @param {Vector[]} frame */
  draw(frame) {
    const points = this.#settle(frame);
    this.viewer.removeAllModels();
    this.viewer.addModel().addAtoms(
      [...this.#atoms.values()].map((atom, i) => {
        const [x, y, z] = points[i].map((value) => value * ANGSTROMS_IN_NM);
        return { ...atom, x, y, z };
      }),
    );
    this.viewer.render();
  }

  recolour() {
    this.viewer.setBackgroundColor(colour("card"), 1);
  }

  /**
   * @param {number} degrees
   * @param {"vx" | "vy"} axis
   */
  turn(degrees, axis) {
    this.viewer.rotate(degrees, axis);
  }
}
