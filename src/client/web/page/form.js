// A set of fields that are saved together.

import { ask, followPassword } from "./daemon.js";
import { choose, find, make, setText, toast } from "./dom.js";
import { Field } from "./field.js";

/** Of the options outside every element, a lab takes only these. */
const INHERITED_BY_LABS = ["user", "team"];

/** @type {Set<Form>} */
const forms = new Set();

addEventListener("beforeunload", (event) => {
  if ([...forms].some((form) => form.changed().some((field) => field.element.isConnected)))
    event.preventDefault();
});

/** @param {string} id */
function makePresentPassword(id) {
  const input = make("input", { id, type: "password", autocomplete: "current-password" });
  const help = make("p", { class: "help" }, "Needed to change or remove the password");
  const label = make("label", { for: id }, "Present password");
  return {
    input,
    element: make("div", { class: "field", "data-kind": "secret", hidden: "" }, label, help, input),
  };
}

export class Form {
  /** @type {Map<string, Field>} */
  fields = new Map();
  /** @type {number | undefined} The slot whose values these are, if any. */
  slot;
  /** @type {string | undefined} Likewise the lab. */
  lab;
  #isSignedIn = false;
  #present;

  /**
   * @param {string} name
   * @param {Record<string, string>} labels By option; any other is labelled with its name.
   */
  constructor(name, labels) {
    this.name = name;
    this.labels = labels;
    this.#present = makePresentPassword(`${name}-present-password`);
    forms.add(this);
  }

  /**
   * Returns the elements to show.
   * @param {DaemonOption} option
   */
  add(option) {
    const field = new Field(option, `${this.name}-${option.name}`, this.labels[option.name] ?? option.name);
    this.fields.set(option.name, field);
    return option.name === "password" ? [field.element, this.#present.element] : [field.element];
  }

  /**
   * @param {State} state
   * @param {DaemonOption} option
   * @returns {import("./field.js").Standing}
   */
  #standing({ values, slot_values, lab_values, overrides }, { name, default: usual }) {
    if (this.slot !== undefined)
      return {
        given: slot_values[this.slot]?.[name],
        inherited: values[name] ?? usual,
        owner: "slot",
        remarks: [],
      };
    if (this.lab !== undefined && Object.hasOwn(lab_values, this.lab)) {
      const isInherited = INHERITED_BY_LABS.includes(name);
      const inherited = (isInherited && values[name]) || usual;
      return { given: lab_values[this.lab]?.[name], inherited, owner: isInherited ? "lab" : "", remarks: [] };
    }
    const remarks = Object.entries(slot_values).flatMap(([id, own]) =>
      own?.[name] === undefined ? [] : [`Slot ${id} has a value of its own`],
    );
    if (name in overrides) remarks.push("A flag or variable sets it again at each start");
    if (name === "passkey" && this.lab === undefined && Object.keys(lab_values).length > 0)
      remarks.push("It goes to the main lab alone; see Labs for the others");
    return { given: values[name], inherited: usual, owner: "", remarks };
  }

  /** @param {State} state */
  show(state) {
    for (const field of this.fields.values()) {
      field.show(this.#standing(state, field.option));
      field.grid?.showZone(state.time_zone);
    }
    this.#isSignedIn = state.signed_in;
    this.#present.element.hidden = !state.has_password || state.signed_in;
  }

  changed() {
    return [...this.fields.values()].filter((field) => field.isChanged);
  }

  /**
   * Returns whether they were saved, which the user may think better of.
   * @param {Field[]} changed
   */
  async #send(changed) {
    const values = Object.fromEntries(changed.map((field) => [field.option.name, field.value || null]));
    const needsProof = "password" in values && !this.#present.element.hidden;
    if (needsProof && !this.#present.input.value) {
      this.#present.input.focus();
      throw new Error("give the present password too");
    }
    const password = needsProof ? this.#present.input.value : undefined;
    const command = { slot: this.slot, lab: this.lab, values, password };
    const lockout = await ask("set", command);
    if (lockout) {
      setText(find("#lockout-text"), `${lockout}.`);
      if (!(await choose("lockout"))) return false;
      await ask("set", { ...command, confirmed: true });
    }
    if ("password" in values && this.#isSignedIn) followPassword(values.password ?? "");
    this.#present.input.value = "";
    return true;
  }

  /** Saves all of the changes, or none. An empty field goes back to its default. */
  async save() {
    await Promise.all([...this.fields.values()].map((field) => field.grid?.settled()));
    const changed = this.changed();
    const verdicts = await Promise.all(changed.map((field) => field.check()));
    const bad = changed[verdicts.indexOf(false)];
    if (bad) {
      bad.element.closest("details")?.setAttribute("open", "");
      bad.input.focus();
      return;
    }
    try {
      if (!(await this.#send(changed))) return;
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      throw new Error(
        changed.reduce((text, field) => field.relabel(text), message),
        { cause: error },
      );
    }
    // The daemon may spell a value otherwise, or mask it.
    await new Promise(requestAnimationFrame);
    for (const field of changed) field.discard();
    toast("Saved");
  }
}
