// Plays the frames that the core has written for one running unit, forwards and back.

import { tell } from "./daemon.js";
import { darkScheme, find, setText, showChoices } from "./dom.js";
import { count, dotted } from "./format.js";

const FRAME_MS = 125;
/** Drawing takes at most this share of the time: the GPU is busy folding. */
const BUSY_SHARE = 0.15;
/** @type {Partial<Record<string, [number, "vx" | "vy"]>>} */
const TURNS = { ArrowLeft: [-15, "vy"], ArrowRight: [15, "vy"], ArrowUp: [-15, "vx"], ArrowDown: [15, "vx"] };

const figure = find("#molecule");
const picker = /** @type {HTMLSelectElement} */ (find("#shown-unit"));
const button = find("#animate");

/** @type {import("./scene.js").Scene | undefined} */
let scene;
/** Why there is no scene; empty until the viewer has been asked for. */
let absence = "";
/** @type {State | undefined} */
let state;
/** The unit that the daemon sends frames of. */
let watched = "";
/** @type {Topology | undefined} */
let loaded;
let position = 0;
let direction = 1;
let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
let isInSight = true;
let timer = 0;

const frames = () => state?.viz?.[watched]?.frames ?? [];

/** @param {string} message Empty to show the molecule. */
function say(message) {
  setText(find("#stage-message"), message);
  find("#stage-message").hidden = !message;
  if (message) delete figure.dataset.atoms;
  button.hidden = message !== "" || frames().length < 2;
  setText(button, isPlaying ? "Hold still" : "Animate");
  setText(
    find("#frame"),
    message || !loaded
      ? ""
      : dotted(
          count(Number(figure.dataset.atoms), "heavy atom"),
          `frame ${Math.min(position + 1, frames().length)} of ${frames().length}`,
        ),
  );
}

function play() {
  const started = performance.now();
  const all = frames();
  if (isPlaying && isInSight && figure.dataset.atoms && all.length > 1) {
    if (!all[position + direction]) direction = -direction;
    position = all[position + direction] ? position + direction : 0;
    scene?.draw(all[position]);
    say("");
  }
  timer = setTimeout(play, Math.max(FRAME_MS, (performance.now() - started) / BUSY_SHARE));
}

async function loadLibrary() {
  absence = "Loading…";
  const viewer = await import("./scene.js").catch(() => undefined);
  try {
    if (viewer) scene = new viewer.Scene(find("#stage"));
    // A browser does not fetch a module again once it has failed.
    else absence = "The viewer did not arrive from Pleat. Reload the page to see the molecule.";
  } catch {
    absence = "This browser cannot draw the molecule: it needs WebGL.";
  }
  if (state) molecule.render(state);
}

/** @param {State} current */
function watch(current) {
  const units = current.status.units.filter((unit) => unit.phase === "ready" && unit.activity !== "held");
  showChoices(
    picker,
    units.map((unit) => [unit.id, `Slot ${unit.slot}, project ${unit.project}`]),
  );
  picker.hidden = units.length < 2;
  if (picker.value !== watched) {
    watched = picker.value;
    current.viz = {};
    tell("viz", { unit: watched || undefined });
  }
}

export const molecule = {
  /** @param {State} current */
  render(current) {
    state = current;
    watch(current);
    const topology = current.viz?.[watched]?.topology;
    if (!watched) return say("The molecule appears here when a unit is folding.");
    if (!topology || frames().length === 0) return say("Waiting for the core’s first frame.");
    if (!absence) void loadLibrary();
    if (!scene) return say(absence);
    if (loaded !== topology) {
      loaded = topology;
      position = 0;
      const atoms = scene.load(topology, frames()[0]);
      if (atoms > 0) figure.dataset.atoms = String(atoms);
      else delete figure.dataset.atoms;
    }
    say(figure.dataset.atoms ? "" : "This unit holds only water and ions, so there is nothing to draw.");
    if (!timer) play();
  },

  close() {
    clearTimeout(timer);
    timer = 0;
    watched = "";
    state = undefined;
    tell("viz");
  },
};

picker.addEventListener("change", () => state && molecule.render(state));
button.addEventListener("click", () => {
  isPlaying = !isPlaying;
  say("");
});
find("#stage").addEventListener("keydown", (event) => {
  const turn = TURNS[event.key];
  if (!turn) return;
  event.preventDefault();
  scene?.turn(...turn);
});
// The wheel scrolls the page, as everywhere else. With Ctrl, which a pinch also sends, it zooms.
find("#stage").addEventListener("wheel", (event) => event.ctrlKey || event.stopPropagation(), {
  capture: true,
  passive: true,
});
darkScheme.addEventListener("change", () => scene?.recolour());
new IntersectionObserver((entries) => (isInSight = entries.some((entry) => entry.isIntersecting))).observe(
  figure,
);
