// The units that have ended.

import { tell } from "./daemon.js";
import { find, make, setText, showList } from "./dom.js";
import { count, dotted, moment, number, place, projectName, sentence, sum } from "./format.js";

const MOST_SENT = 500;
/** @type {Partial<Record<string, string>>} */
const TONES = { credited: "good", checked: "good", failed: "bad", rejected: "bad", expired: "warning" };

/** @param {EndedUnit} unit */
function makeRow(unit) {
  const figure = (/** @type {string} */ text) => make("td", { class: "number" }, text);
  return make(
    "tr",
    {},
    make(
      "td",
      {},
      make("strong", {}, projectName(unit)),
      make("p", { class: "quiet" }, dotted(place(unit), unit.reason)),
    ),
    make(
      "td",
      {},
      make(
        "span",
        { class: "pill", "data-tone": TONES[unit.outcome] ?? "" },
        sentence(unit.outcome.replace("-", " ")),
      ),
    ),
    make("td", {}, moment(unit.ended)),
    make("td", {}, dotted(`Slot ${unit.slot}`, unit.platform)),
    figure(unit.ns_per_day > 0 ? `${number(unit.ns_per_day)} ns/day` : ""),
    figure(unit.energy_wh ? `${number(unit.energy_wh)} Wh` : ""),
    figure(number(unit.credit)),
  );
}

/** @type {View} */
export const history = {
  open: () => tell("wus", { enable: true }),
  close: () => tell("wus", { enable: false }),

  render({ wus }) {
    const units = [...(wus ?? [])].sort((a, b) => b.ended.localeCompare(a.ended));
    const credited = units.filter((unit) => unit.outcome === "credited").length;
    const points = count(Math.round(sum(units.map((unit) => unit.credit))), "point");
    find("#history-card").hidden = units.length === 0;
    setText(
      find("#history-summary"),
      units.length > 0
        ? dotted(
            (units.length < MOST_SENT ? "" : "The last ") + count(units.length, "unit"),
            `${number(credited)} credited`,
            points,
          )
        : wus
          ? "No unit has ended yet."
          : "Loading…",
    );
    showList(find("#history-rows"), units, (unit) => unit.id, makeRow);
  },
};
