// This machine and the others that it lists, each in a row.

import { ask, tell } from "./daemon.js";
import { find, fromTemplate, part, setText, showList, toast } from "./dom.js";
import { count, dotted, number, sentence, shortNumber } from "./format.js";

const THIS = "this";
/** @type {Partial<Record<Machine["state"], string>>} */
const TONES = {
  folding: "good",
  finishing: "good",
  waiting: "warning",
  failed: "bad",
  away: "bad",
  refused: "bad",
};

/**
 * @param {HTMLElement} parent Its buttons name the orders.
 * @param {string} [machine] Every machine if absent.
 */
function takeOrders(parent, machine) {
  for (const button of parent.querySelectorAll("button")) {
    const state = button.dataset.order;
    if (!state) continue;
    button.onclick = () =>
      ask("order", { machine, state }).then((/** @type {string[]} */ missed) => {
        const some = missed.slice(0, 3).join(", ") + (missed.length > 3 ? " and more" : "");
        if (missed.length > 0)
          toast(new Error(`that did not reach ${count(missed.length, "machine")}: ${some}`));
      }, toast);
  }
}

/** @param {MachineFigures} machine */
const figures = ({ slots, slots_folding, ns_per_day, points_per_day, temperature_c }) =>
  dotted(
    slots > 0 && `${slots_folding} of ${count(slots, "slot")} folding`,
    ns_per_day > 0 && `${number(ns_per_day)} ns/day`,
    points_per_day > 0 && `${shortNumber(points_per_day)} points/day`,
    temperature_c !== undefined && `${Math.round(temperature_c)} °C`,
  );

/** @param {Machine} machine */
function makeRow({ id }) {
  const row = fromTemplate("machine");
  row.ariaLabel = id;
  setText(part(row, "name"), id === THIS ? "This machine" : id);
  takeOrders(row, id);
  part(row, "remove").style.visibility = id === THIS ? "hidden" : "";
  part(row, "remove").onclick = () => ask("remove-machine", { address: id }).catch(toast);
  return row;
}

/**
 * @param {HTMLElement} row
 * @param {Machine} machine
 */
function showRow(row, machine) {
  row.dataset.state = machine.state;
  setText(part(row, "state"), sentence(machine.state));
  part(row, "state").dataset.tone = TONES[machine.state] ?? "";
  setText(part(row, "figures"), figures(machine));
  setText(part(row, "trouble"), [sentence(machine.reason), machine.remedy].filter(Boolean).join(". "));
}

takeOrders(find("#all-machines"));
find("#add-machine").addEventListener("submit", (event) => {
  event.preventDefault();
  const [address, password] = find("#add-machine").querySelectorAll("input");
  ask("add-machine", { address: address.value, password: password.value }).then(
    () => {
      address.value = password.value = "";
      setText(find("#machine-error"), "");
      address.focus();
    },
    (error) => setText(find("#machine-error"), sentence(error.message)),
  );
});

/** @type {View} */
export const machines = {
  open: () => tell("machines", { enable: true }),
  close: () => tell("machines", { enable: false }),

  render({ others, limit }) {
    for (const id of ["all-machines", "machine-rows", "add-machine"]) find(`#${id}`).hidden = !others;
    const totals = others?.totals;
    setText(
      find("#machine-totals"),
      totals
        ? dotted(`${totals.answering} of ${count(totals.machines, "machine")} answering`, figures(totals))
        : limit
          ? "An account that may only watch is not shown the other machines."
          : "Loading…",
    );
    if (others) showList(find("#machine-rows"), others.machines, (machine) => machine.id, makeRow, showRow);
  },
};
