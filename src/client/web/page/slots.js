// A card for each slot, with its units and its buttons.

import { ask } from "./daemon.js";
import { choose, find, fromTemplate, part, setText, showList, showNotes, toast } from "./dom.js";
import {
  deviceName,
  dotted,
  duration,
  number,
  place,
  projectName,
  sentence,
  shortNumber,
  sum,
} from "./format.js";

/** @type {Record<Slot["status"], [label: string, tone: string]>} */
const STATES = {
  RUNNING: ["Folding", "good"],
  FINISHING: ["Finishing", "good"],
  STOPPING: ["Stopping", ""],
  READY: ["Waiting", "warning"],
  PAUSED: ["Paused", ""],
  FAILED: ["Failed", "bad"],
  DISABLED: ["Disabled", "bad"],
};
const UNKNOWN = "–";

/** @param {Slot} slot */
export const isFolding = (slot) => slot.status === "RUNNING" || slot.status === "FINISHING";

/** @param {number} [slot] Every slot if absent. */
export function makeControls(slot) {
  const controls = fromTemplate("controls");
  /** @type {(state?: string, length?: string) => Promise<void>} */
  const setState = (state, length) =>
    ask("state", { state, slot: slot?.toString(), for: length }).catch(toast);
  part(controls, "toggle").onclick = () => setState(controls.dataset.toggles);
  part(controls, "finish").onclick = () => setState(controls.dataset.finishes);
  part(controls, "pause-for").onclick = async () => {
    const length = await choose("pause");
    if (length) await setState("pause", length);
  };
  return controls;
}

/**
 * @param {HTMLElement} controls
 * @param {Slot[]} slots
 */
export function showControls(controls, slots, suffix = "") {
  const isStopped = slots.every(
    (slot) => slot.intent === "pause" || (slot.intent === "finish" && slot.status === "PAUSED"),
  );
  const isFinishing = !isStopped && slots.every((slot) => slot.intent !== "fold");
  controls.dataset.toggles = isStopped ? "fold" : "pause";
  controls.dataset.finishes = isFinishing ? "fold" : "finish";
  setText(part(controls, "toggle"), (isStopped ? "Fold" : "Pause") + suffix);
  part(controls, "toggle").classList.toggle("primary", isStopped);
  setText(part(controls, "finish"), isFinishing ? "Keep folding" : `Finish${suffix}`);
}

/** @param {Unit} unit */
function makeUnit(unit) {
  const element = fromTemplate("unit");
  part(element, "dump").onclick = async () => {
    const name = ["project", "place"]
      .map((piece) => part(element, piece).textContent)
      .filter(Boolean)
      .join(", ");
    setText(find("#dump-text"), `${name}: the work done on it will be lost, and earns no points.`);
    if (await choose("dump")) await ask("dump", { unit: unit.id }).catch(toast);
  };
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {Unit} unit
 * @param {Lab | undefined} lab
 */
function showUnit(element, unit, lab) {
  const isMoving = unit.bytes_total > 0;
  const share = isMoving ? unit.bytes_done / unit.bytes_total : unit.step / Math.max(1, unit.total_steps);
  const left = unit.time_left_s !== undefined && `${duration(unit.time_left_s)} left`;
  element.dataset.running = String(unit.running || isMoving);
  setText(part(element, "project"), projectName(unit));
  setText(part(element, "place"), unit.phase === "ready" || unit.phase === "sending" ? place(unit) : "");
  setText(part(element, "percent"), `${number(Math.floor(share * 1000) / 10)}%`);
  part(element, "bar").setAttribute("value", String(share));
  setText(
    part(element, "activity"),
    dotted(
      unit.activity === "stepping" && left
        ? left
        : sentence(unit.activity === "held" ? "next in line" : unit.activity),
      unit.reason,
    ),
  );
  setText(part(element, "description"), unit.description);
  setText(part(element, "lab"), lab?.title ?? "");
  part(element, "lab").setAttribute("href", unit.link || (lab?.url ?? ""));
  part(element, "lab").hidden = !lab;
  part(element, "dump").hidden = unit.phase === "sending" && !unit.reason;
}

/**
 * @param {Slot} slot
 * @returns {import("./dom.js").Note[]}
 */
function notesOf(slot) {
  const isBroken = slot.status === "FAILED" || slot.status === "DISABLED";
  const isByChoice = slot.status !== "READY" && !isBroken;
  const wait = slot.retry_in_s && `${isByChoice ? "Goes on" : "Tries again"} in ${duration(slot.retry_in_s)}`;
  // Here the Fold button, or the form above, does what that advice says.
  const remedy = /pleatctl (unpause|join)/.test(slot.remedy) ? "" : slot.remedy;
  /** @type {import("./dom.js").Note[]} */
  const notes = slot.fallbacks.map((fallback) => ({
    reason: `${fallback.platform} was passed over: ${fallback.reason}`,
    remedy: fallback.remedy,
    tone: "warning",
  }));
  if (slot.reason)
    notes.unshift({ reason: slot.reason, remedy: dotted(remedy, wait), tone: isBroken ? "bad" : undefined });
  return [...notes, ...slot.notes];
}

/** @param {Slot} slot */
function makeSlot(slot) {
  const card = fromTemplate("slot");
  card.ariaLabel = `Slot ${slot.id}`;
  card.append(makeControls(slot.id));
  return card;
}

/**
 * @param {HTMLElement} card
 * @param {Slot} slot
 * @param {Unit[]} units
 * @param {Lab[]} labs
 */
function showSlot(card, slot, units, labs) {
  const running = units.filter((unit) => unit.running);
  const speed = sum(running.map((unit) => unit.ns_per_day));
  const points = sum(running.map((unit) => unit.points_per_day));
  const [label, tone] = STATES[slot.status];
  setText(part(card, "device"), deviceName(slot));
  setText(
    part(card, "about"),
    dotted(
      `Slot ${slot.id}`,
      slot.platform,
      slot.usage_percent < 100 && `${slot.usage_percent}% of its time`,
    ),
  );
  setText(part(card, "state"), label);
  part(card, "state").dataset.tone = tone;
  showNotes(part(card, "notes"), notesOf(slot));
  showList(
    part(card, "units"),
    units,
    (unit) => unit.id,
    makeUnit,
    (element, unit) =>
      showUnit(
        element,
        unit,
        labs.find((lab) => lab.id === unit.lab),
      ),
  );
  setText(part(card, "speed"), speed > 0 ? number(speed) : UNKNOWN);
  setText(part(card, "points"), points > 0 ? shortNumber(points) : UNKNOWN);
  setText(
    part(card, "temperature"),
    slot.temperature_c === undefined ? UNKNOWN : `${Math.round(slot.temperature_c)} °C`,
  );
  setText(part(card, "power"), slot.power_w === undefined ? UNKNOWN : `${Math.round(slot.power_w)} W`);
  find(".figures", card).hidden = slot.status === "DISABLED";
  showControls(find(".buttons", card), [slot]);
}

/**
 * @param {HTMLElement} parent
 * @param {State["status"]} status
 */
export function showSlots(parent, { slots, units, labs }) {
  showList(
    parent,
    slots,
    (slot) => slot.id,
    makeSlot,
    (card, slot) =>
      showSlot(
        card,
        slot,
        units.filter((unit) => unit.slot === slot.id),
        labs,
      ),
  );
}
