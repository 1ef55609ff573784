// The options that most people want, in groups, and then all the others.

import { optionTable } from "./daemon.js";
import { find, make, setText, showChoices, toast } from "./dom.js";
import { Form } from "./form.js";
import { count, deviceName } from "./format.js";

/** @type {Record<string, Record<string, string>>} */
const GROUPS = {
  Credit: { user: "Name", team: "Team number", passkey: "Passkey", cause: "Cause" },
  "When to fold": {
    schedule: "Schedule",
    idle: "Only when idle",
    "pause-on-battery": "Pause on battery",
    "pause-while-running": "Pause for these programs",
    "yield-gpu": "Give way on the GPU",
    "disable-sleep-when-active": "Stay awake",
  },
  "How hard to fold": {
    power: "Power",
    "gpu-usage": "GPU usage",
    "cpu-usage": "Processor usage",
    "active-usage": "Usage while you are here",
    "max-temperature": "Temperature limit",
    cpus: "Processor threads",
  },
  Network: { "max-download-rate": "Download limit", "max-upload-rate": "Upload limit" },
  Alerts: { "alert-after": "Alert after" },
  "Other machines": {
    password: "Password",
    allow: "Allowed addresses",
    "http-addresses": "Dashboard addresses",
  },
};

const form = new Form("setting", Object.assign({}, ...Object.values(GROUPS)));
const scope = /** @type {HTMLSelectElement} */ (find("#scope"));

/** @type {DaemonOption[]} */
let options = [];
/** @type {State | undefined} */
let latest;

/**
 * A slot is offered what can have an effect there, and whatever it already has.
 * @param {DaemonOption} option
 */
function isOffered(option) {
  const slot = latest?.status.slots.find(({ id }) => id === form.slot);
  return (
    !slot || (option.per_slot && (option[slot.type] || option.name in (latest?.slot_values[slot.id] ?? {})))
  );
}

function build() {
  form.slot = scope.value ? Number(scope.value) : undefined;
  form.fields.clear();
  const offered = options.filter(isOffered);
  const groups = Object.entries(GROUPS).flatMap(([title, labels]) => {
    const fields = Object.keys(labels)
      .flatMap((name) => offered.filter((option) => option.name === name))
      .flatMap((option) => form.add(option));
    return fields.length > 0 ? [make("div", { class: "card group" }, make("h2", {}, title), ...fields)] : [];
  });
  const others = offered.filter(({ name }) => !(name in form.labels)).flatMap((option) => form.add(option));
  find("#settings-groups").replaceChildren(
    ...groups,
    make("details", { class: "card group" }, make("summary", {}, "All other options"), ...others),
  );
  if (latest) settings.render(latest);
}

function showSaveBar() {
  const changes = form.changed().length;
  find("#save-bar").hidden = changes === 0;
  setText(find("#save-state"), `${count(changes, "change")} to save`);
  // Another scope has other fields, so the changes would be lost.
  scope.disabled = changes > 0;
}

scope.addEventListener("change", build);
find("#settings-form").addEventListener("input", showSaveBar);
find("#settings-form").addEventListener("submit", (event) => {
  event.preventDefault();
  form.save().then(() => latest && settings.render(latest), toast);
});
find("#discard").addEventListener("click", () => {
  for (const field of form.changed()) field.discard();
  if (latest) settings.render(latest);
});

/** @type {View} */
export const settings = {
  open() {
    if (options.length > 0) return;
    optionTable().then((table) => {
      options = table;
      build();
    }, toast);
  },

  render(state) {
    latest = state;
    const slots = state.status.slots.map(
      (slot) => /** @type {[string, string]} */ ([String(slot.id), `Slot ${slot.id}: ${deviceName(slot)}`]),
    );
    showChoices(scope, [["", "For all slots"], ...slots]);
    // The form must never stay on a slot that nothing names.
    scope.hidden =
      slots.length < 2 &&
      Object.values(state.slot_values).every((values) => Object.keys(values ?? {}).length === 0) &&
      (form.slot === undefined || form.changed().length === 0);
    if (scope.hidden) scope.value = "";
    if (scope.value !== String(form.slot ?? "")) return build();
    form.show(state);
    showSaveBar();
  },
};
