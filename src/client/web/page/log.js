// The live log, with filters.

import { tell } from "./daemon.js";
import { find, make, setText, showChoices } from "./dom.js";
import { count, number } from "./format.js";

const MOST_KEPT = 20_000;
const MOST_SHOWN = 2000;

const pane = find("#log-lines");
const search = /** @type {HTMLInputElement} */ (find("#log-text"));
const [level, slot, unit] = ["level", "slot", "unit"].map(
  (name) => /** @type {HTMLSelectElement} */ (find(`#log-${name}`)),
);

/** @type {LogLine[]} */
let lines = [];
/** How many of them have been through the filters. */
let sifted = 0;

/** @param {LogLine} line */
const passes = (line) =>
  (!level.value || level.value.includes(line.level)) &&
  (!slot.value || String(line.slot) === slot.value) &&
  (!unit.value || String(line.unit) === unit.value) &&
  line.line.toLowerCase().includes(search.value.toLowerCase());

/**
 * @param {HTMLSelectElement} select
 * @param {"slot" | "unit"} name
 * @param {(id: number) => string} label
 */
function offer(select, name, label) {
  const ids = [...new Set(lines.flatMap((line) => line[name] ?? []))].sort((a, b) => a - b);
  showChoices(select, [
    ["", `All ${name}s`],
    ...ids.map((id) => /** @type {[string, string]} */ ([String(id), label(id)])),
  ]);
}

function showNewLines() {
  // It follows the end unless the reader has scrolled away from it.
  const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30;
  offer(slot, "slot", (id) => `Slot ${id}`);
  offer(unit, "unit", (id) => `WU${String(id).padStart(2, "0")}`);
  pane.append(
    ...lines
      .slice(sifted)
      .filter(passes)
      .slice(-MOST_SHOWN)
      .map((line) => make("div", { "data-level": line.level }, line.line)),
  );
  while (pane.childElementCount > MOST_SHOWN) pane.firstChild?.remove();
  lines.splice(0, lines.length - MOST_KEPT);
  sifted = lines.length;
  const shown = pane.childElementCount;
  setText(
    find("#log-summary"),
    shown === sifted ? count(shown, "line") : `${number(shown)} of ${count(sifted, "line")}`,
  );
  if (isAtEnd) pane.scrollTop = pane.scrollHeight;
}

function startOver() {
  pane.replaceChildren();
  sifted = 0;
  showNewLines();
}

find("#log-filters").addEventListener("input", startOver);

/** @type {View} */
export const log = {
  open: () => tell("log", { enable: true }),
  close: () => tell("log", { enable: false }),

  render(state) {
    if (state.log && state.log !== lines) {
      lines = state.log;
      startOver();
    } else if (lines.length > sifted) {
      showNewLines();
    }
  },
};
