// The first view: what the machine is doing, at a glance.

import { showCharts } from "./charts.js";
import { optionTable } from "./daemon.js";
import { find, setText, showNotes, toast } from "./dom.js";
import { Form } from "./form.js";
import { count, dotted, sentence } from "./format.js";
import { showJoin } from "./join.js";
import { molecule } from "./molecule.js";
import { showScore } from "./score.js";
import { isFolding, makeControls, showControls, showSlots } from "./slots.js";

const welcome = new Form("welcome", { user: "Name", team: "Team number", passkey: "Passkey" });
const allSlots = find("#all-slots").appendChild(makeControls());

/** @param {State["status"]} status */
function headline({ slots, reason }) {
  const folding = slots.filter(isFolding).length;
  if (slots.length === 0) return sentence(reason || "not folding");
  if (folding > 0)
    return folding === slots.length ? "Folding" : `Folding on ${folding} of ${slots.length} slots`;
  return slots.some((slot) => slot.status === "PAUSED" || slot.status === "STOPPING")
    ? "Paused"
    : "Not folding";
}

/** @param {State} state */
function showWelcome(state) {
  const isNew =
    state.status.labs.length > 0 && ["user", "team", "passkey"].every((name) => !(name in state.values));
  find("#welcome").hidden = !isNew || welcome.fields.size === 0 || localStorage.getItem("anonymous") !== null;
  welcome.show(state);
}

function stayAnonymous() {
  localStorage.setItem("anonymous", "");
  find("#welcome").hidden = true;
}

find("#stay-anonymous").addEventListener("click", stayAnonymous);
find("#welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  if (welcome.changed().length === 0) stayAnonymous();
  else welcome.save().catch(toast);
});

/** @type {State | undefined} */
let latest;

/** @type {View} */
export const overview = {
  open() {
    if (welcome.fields.size > 0) return;
    optionTable().then((options) => {
      find("#welcome-fields").replaceChildren(
        ...options.filter(({ name }) => name in welcome.labels).flatMap((option) => welcome.add(option)),
      );
      if (latest) showWelcome(latest);
    }, toast);
  },

  close: molecule.close,

  render(state) {
    const { status, values } = (latest = state);
    setText(find("#headline"), headline(status));
    setText(
      find("#byline"),
      dotted(
        `as ${values.user ?? "Anonymous"}`,
        Number(values.team) > 0 && `team ${values.team}`,
        status.points_per_day > 0 && `${count(Math.round(status.points_per_day), "point")} a day`,
      ),
    );
    find("#all-slots").hidden = status.slots.length < 2;
    showControls(allSlots, status.slots, " all");
    showNotes(
      find("#problems"),
      status.problems.map((problem) => ({ ...problem, tone: "warning" })),
    );
    find("#first-lab").hidden = status.labs.length > 0;
    if (status.labs.length === 0) showJoin(find("#first-lab"), state);
    showWelcome(state);
    showSlots(find("#slots"), status);
    find("#score").hidden =
      status.totals.units === 0 && status.labs.every((lab) => !lab.user_rank && !lab.team_rank);
    showScore(find("#score-figures"), status.totals, status.labs);
    molecule.render(state);
    showCharts(state);
  },
};
