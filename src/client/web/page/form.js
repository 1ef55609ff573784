// Fields for the daemon's options. The daemon judges every value, so the page holds no rules of its own.

import { ask } from "./daemon.js";
import { make, setText, toast } from "./dom.js";
import { sentence } from "./format.js";
import { WeekGrid } from "./schedule.js";

const TYPING_MS = 400;

/** @param {DaemonOption} option */
function makeInput({ kind, choices }) {
  if (kind === "choice")
    return make("select", {}, ...choices.map((value) => make("option", { value }, sentence(value))));
  if (kind === "switch") return make("input", { type: "checkbox", role: "switch" });
  return make("input", {
    type: kind === "secret" ? "password" : "text",
    autocomplete: kind === "secret" ? "new-password" : "off",
    spellcheck: "false",
  });
}

class Field {
  /** What the daemon has, as the input would hold it. */
  saved = "";
  /** What applies while the input is empty. */
  inherited = "";
  #typing = 0;

  /**
   * @param {DaemonOption} option
   * @param {string} id
   * @param {string} label
   */
  constructor(option, id, label) {
    this.option = option;
    this.input = makeInput(option);
    this.input.id = id;
    this.input.disabled = option.local;
    this.input.setAttribute("aria-describedby", `${id}-help ${id}-error`);
    this.help = make("p", { class: "help", id: `${id}-help` });
    this.error = make("p", { class: "error", id: `${id}-error`, "aria-live": "polite" });
    this.grid = option.name === "schedule" ? new WeekGrid((text) => this.#paint(text)) : undefined;
    this.element = make(
      "div",
      { class: "field", "data-kind": option.kind },
      make("label", { for: id }, label),
      this.help,
      this.input,
      this.error,
      this.grid?.element ?? "",
    );
    this.saved = this.value;
    this.input.addEventListener("input", () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.check(), TYPING_MS);
    });
  }

  get value() {
    return "checked" in this.input && this.option.kind === "switch"
      ? String(this.input.checked)
      : this.input.value.trim();
  }

  set value(value) {
    if ("checked" in this.input && this.option.kind === "switch") this.input.checked = value === "true";
    else this.input.value = value;
  }

  get isChanged() {
    return this.value !== this.saved;
  }

  /** @param {string} schedule */
  #paint(schedule) {
    // An empty value would bring back the schedule that this one is to replace.
    this.value = schedule || (this.inherited ? "Mon-Sun" : "");
    this.input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /**
   * Follows the daemon, unless the user has changed the field.
   * @param {string | undefined} given
   * @param {string} inherited
   * @param {boolean} isOverridden
   */
  show(given, inherited, isOverridden) {
    const { kind, help, local, at_start } = this.option;
    const saved = given ?? (kind === "switch" || kind === "choice" ? inherited : "");
    setText(
      this.help,
      [
        sentence(help),
        local ? "Only config.xml or pleatctl can change it" : at_start && "Applies at the next start",
        isOverridden && "A flag or variable sets it again at each start",
      ]
        .filter(Boolean)
        .join(". "),
    );
    if (saved === this.saved && inherited === this.inherited && this.input.hasAttribute("placeholder"))
      return;
    this.input.setAttribute("placeholder", inherited);
    const wasChanged = this.isChanged;
    [this.saved, this.inherited] = [saved, inherited];
    if (!wasChanged) this.discard();
  }

  discard() {
    this.value = this.saved;
    void this.check();
  }

  /** Shows what the daemon thinks of the value, and returns whether it would take it. */
  async check() {
    const value = this.value;
    let complaint = "";
    try {
      if (this.grid || (this.isChanged && value !== "")) {
        const windows = await ask("check", { name: this.option.name, value: value || this.inherited });
        if (value === this.value) this.grid?.show(windows);
      }
    } catch (error) {
      complaint = sentence(/** @type {Error} */ (error).message);
    }
    if (value === this.value) {
      setText(this.error, complaint);
      this.input.ariaInvalid = String(complaint !== "");
    }
    return complaint === "";
  }
}

export class Form {
  /** @type {Map<string, Field>} */
  fields = new Map();
  /** @type {number | undefined} Absent for the values outside every slot. */
  slot;

  /**
   * @param {string} name
   * @param {Record<string, string>} labels By option; any other is labelled with its name.
   */
  constructor(name, labels) {
    this.name = name;
    this.labels = labels;
  }

  /** @param {DaemonOption} option */
  add(option) {
    const field = new Field(option, `${this.name}-${option.name}`, this.labels[option.name] ?? option.name);
    this.fields.set(option.name, field);
    return field.element;
  }

  /** @param {State} state */
  show({ values, slot_values, overrides }) {
    for (const [name, field] of this.fields) {
      if (this.slot === undefined) field.show(values[name], field.option.default, name in overrides);
      else field.show(slot_values[this.slot]?.[name], values[name] ?? field.option.default, false);
    }
  }

  changed() {
    return [...this.fields.values()].filter((field) => field.isChanged);
  }

  /** Saves all of the changes, or none. An empty field goes back to its default. */
  async save() {
    const changed = this.changed();
    const verdicts = await Promise.all(changed.map((field) => field.check()));
    const bad = changed[verdicts.indexOf(false)];
    if (bad) {
      bad.element.closest("details")?.setAttribute("open", "");
      bad.input.focus();
      return;
    }
    await ask("set", {
      slot: this.slot,
      values: Object.fromEntries(changed.map((field) => [field.option.name, field.value || null])),
    });
    // The daemon may spell a value otherwise, or mask it.
    await new Promise(requestAnimationFrame);
    for (const field of changed) field.discard();
    toast("Saved");
  }
}
