// What the volunteer has done, and the ranks that the labs give for it.

import { make, setText, showList } from "./dom.js";
import { number, shortNumber, simulated } from "./format.js";

/**
 * @param {HTMLElement} list
 * @param {Totals} totals This machine's.
 * @param {Lab[]} labs
 */
export function showScore(list, totals, labs) {
  /** @type {[key: string, label: string, value: string][]} */
  const figures = [
    ["points", "Points", shortNumber(Math.round(totals.points))],
    ["units", "Units", number(totals.units)],
    ["simulated", "Simulated", simulated(totals.simulated_ns)],
  ];
  for (const lab of labs) {
    for (const [whose, rank] of Object.entries({ Your: lab.user_rank, Team: lab.team_rank })) {
      const label = `${whose} rank${labs.length > 1 ? ` at ${lab.title}` : ""}`;
      if (rank) figures.push([whose + lab.id, label, `${number(rank.rank)} of ${number(rank.of)}`]);
    }
  }
  showList(
    list,
    figures,
    ([key]) => key,
    () => make("div", {}, make("dt"), make("dd")),
    (figure, [, ...texts]) => texts.forEach((text, i) => setText(figure.children[i], text)),
  );
}
