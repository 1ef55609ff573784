// A card for each lab, with its share, its trouble and the way to leave it.

import { ask, optionTable } from "./daemon.js";
import { choose, find, fromTemplate, part, setText, showList, showNotes, toast } from "./dom.js";
import { Form } from "./form.js";
import { count, dotted, duration, fingerprint, sum } from "./format.js";
import { showJoin } from "./join.js";
import { showScore } from "./score.js";

const LABELS = { share: "Share", user: "Name", team: "Team number", passkey: "Passkey" };

/** @type {DaemonOption[] | undefined} */
let options;
/** @type {State | undefined} */
let latest;
/** @type {WeakMap<HTMLElement, Form>} */
const forms = new WeakMap();

/** @param {Lab} lab */
function makeCard(lab) {
  const card = fromTemplate("lab");
  const form = new Form(`lab-${lab.id}`, LABELS);
  form.lab = lab.name;
  forms.set(card, form);
  card.ariaLabel = `Lab ${lab.name}`;
  part(card, "fields").append(
    ...Object.keys(LABELS)
      .flatMap((name) => options?.filter((option) => option.name === name) ?? [])
      .flatMap((option) => form.add(option)),
  );
  setText(part(card, "fingerprint"), fingerprint(lab.id));
  find("form", card).onsubmit = (event) => {
    event.preventDefault();
    form.save().catch(toast);
  };
  part(card, "leave").onclick = async () => {
    setText(find("#leave-title"), `Leave ${part(card, "name").textContent}?`);
    const way = await choose("leave");
    if (way) await ask("leave", { lab: lab.name, hand_back: way === "hand-back" }).catch(toast);
  };
  return card;
}

/**
 * @param {HTMLElement} card
 * @param {Lab} lab
 * @param {State} state
 */
function showCard(card, lab, state) {
  const shares = sum(state.status.labs.map((other) => (other.leaving ? 0 : other.share)));
  const share = lab.share === 0 ? "Backup" : `${Math.round((100 * lab.share) / shares)}% of the time`;
  setText(part(card, "name"), lab.title);
  part(card, "name").setAttribute("href", lab.url);
  setText(
    part(card, "about"),
    dotted(
      lab.title !== lab.name && lab.name,
      !lab.leaving && share,
      `as ${lab.user}`,
      lab.team > 0 && `team ${lab.team}`,
      lab.units > 0 && `${count(lab.units, "unit")} here`,
    ),
  );
  setText(part(card, "state"), lab.leaving ? "Leaving" : lab.folding ? "Folding" : "Waiting");
  part(card, "state").dataset.tone = lab.leaving ? "warning" : lab.folding ? "good" : "";
  const wait = lab.retry_in_s && `Tries again in ${duration(lab.retry_in_s)}`;
  showNotes(
    part(card, "notes"),
    lab.reason ? [{ reason: lab.reason, remedy: dotted(lab.remedy, wait), tone: "warning" }] : [],
  );
  showScore(part(card, "score"), lab.totals, [lab]);
  part(card, "leave").hidden = !state.may_choose_labs;
  forms.get(card)?.show(state);
}

/** @type {View} */
export const labs = {
  open() {
    optionTable().then((table) => {
      options = table;
      if (latest && !find("#view-labs").hidden) labs.render(latest);
    }, toast);
  },

  render(state) {
    latest = state;
    showJoin(find("#next-lab"), state);
    showList(
      find("#lab-cards"),
      options ? state.status.labs : [],
      (lab) => `${lab.id} ${lab.name}`,
      makeCard,
      (card, lab) => showCard(card, lab, state),
    );
  },
};
