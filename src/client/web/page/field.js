// The field for one of the daemon's options. The daemon judges every value, so the page holds no rules of its own.

import { ask } from "./daemon.js";
import { make, setText } from "./dom.js";
import { sentence } from "./format.js";
import { WeekGrid } from "./schedule.js";

const TYPING_MS = 400;

/**
 * @typedef {object} Standing How an option stands in the daemon.
 * @property {string} [given] Absent if it is not set here.
 * @property {string} inherited What applies then.
 * @property {string} owner "slot" or "lab" if the field is for one, and otherwise empty.
 * @property {string[]} remarks
 */

/** @param {DaemonOption} option */
function makeInput({ kind, choices }) {
  if (kind === "choice")
    return make("select", {}, ...choices.map((value) => make("option", { value }, sentence(value))));
  if (kind === "switch") return make("input", { type: "checkbox", role: "switch" });
  return make("input", {
    type: kind === "secret" ? "password" : "text",
    inputmode: kind === "number" ? "numeric" : "text",
    autocomplete: kind === "secret" ? "new-password" : "off",
    spellcheck: "false",
  });
}

export class Field {
  /** What the daemon has, as `value` would give it. For a secret that is a mask, which no input ever holds. */
  saved = "";
  /** What applies while the value is empty. */
  inherited = "";
  #owner = "";
  #isShown = false;
  /** A switch or a choice always shows something, so this tells that it has no value of its own. */
  #inherits = true;
  /** An empty input leaves a secret as it is, so this tells that it is to go. */
  #isCleared = false;
  /** @type {string | undefined} The schedule that the grid shows. */
  #drawn;
  #typing = 0;

  /**
   * @param {DaemonOption} option
   * @param {string} id
   * @param {string} label
   */
  constructor(option, id, label) {
    this.option = option;
    this.label = label;
    this.input = makeInput(option);
    this.input.id = id;
    this.input.disabled = option.local;
    this.input.setAttribute("aria-describedby", `${id}-help ${id}-error`);
    this.help = make("p", { class: "help", id: `${id}-help` });
    this.error = make("p", { class: "error", id: `${id}-error`, "aria-live": "polite" });
    this.mark = make("span", { class: "pill", "data-tone": "good" });
    this.reset = make("button", { type: "button", class: "plain" });
    this.own = make("div", { class: "own" }, this.mark, this.reset);
    this.grid =
      option.name === "schedule"
        ? new WeekGrid(
            (text, isDrawn) => this.#paint(text, isDrawn),
            async () => void (this.#drawn === this.value || (await this.check())),
          )
        : undefined;
    this.element = make(
      "div",
      { class: "field", "data-kind": option.kind, "data-option": option.name },
      make("label", { for: id }, label),
      this.help,
      this.input,
      this.own,
      this.error,
      this.grid?.element ?? "",
    );
    this.reset.onclick = () => {
      this.#enter("");
      this.input.focus();
    };
    this.input.addEventListener("input", () => {
      this.#noteChoice();
      this.#showOwner();
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.check(), TYPING_MS);
    });
  }

  get #isPicked() {
    return this.option.kind === "switch" || this.option.kind === "choice";
  }

  get #shown() {
    return "checked" in this.input && this.option.kind === "switch"
      ? String(this.input.checked)
      : this.input.value.trim();
  }

  /** Empty for the default, or for what the slot or lab inherits. */
  get value() {
    if (this.option.kind === "secret") return this.#shown || (this.#isCleared ? "" : this.saved);
    return this.#isPicked && this.#inherits ? "" : this.#shown;
  }

  set value(value) {
    this.#inherits = this.#isCleared = value === "";
    const shown = this.option.kind === "secret" ? "" : value || (this.#isPicked ? this.inherited : "");
    if ("checked" in this.input && this.option.kind === "switch") this.input.checked = shown === "true";
    else this.input.value = shown;
    this.#showOwner();
  }

  get isChanged() {
    return this.value !== this.saved;
  }

  /** To switch there and back is no change. */
  #noteChoice() {
    this.#inherits = this.saved === "" && this.#shown === this.inherited;
  }

  /** @param {string} value */
  #enter(value) {
    this.value = value;
    this.element.dispatchEvent(new Event("input", { bubbles: true }));
    void this.check();
  }

  /**
   * @param {string} schedule
   * @param {boolean} isDrawn
   */
  #paint(schedule, isDrawn) {
    // An empty value would bring back the schedule that this one is to replace.
    const value = schedule || (this.inherited ? "Mon-Sun" : "");
    if (isDrawn) this.#drawn = value;
    this.#enter(value);
  }

  #showOwner() {
    const isSecret = this.option.kind === "secret";
    const hasValue = this.value !== "";
    this.own.hidden = !hasValue || this.option.local || !(this.#owner || this.#isPicked || isSecret);
    this.mark.hidden = !this.#owner;
    setText(this.mark, `This ${this.#owner}’s own`);
    setText(
      this.reset,
      isSecret ? "Remove" : this.#owner === "slot" ? "Follow all slots" : "Use the default",
    );
    const hint = hasValue ? "Set; type to replace it" : this.saved ? "To be removed" : "";
    this.input.setAttribute("placeholder", isSecret ? hint : this.inherited);
  }

  /**
   * Follows the daemon, unless the user has changed the field.
   * @param {Standing} standing
   */
  show({ given = "", inherited, owner, remarks }) {
    const { help, local, at_start } = this.option;
    const reach = local
      ? "Only config.xml or pleatctl can change it"
      : at_start && "Applies at the next start";
    setText(this.help, [sentence(help), reach, ...remarks].filter(Boolean).join(". "));
    if (this.#isShown && given === this.saved && inherited === this.inherited) return;
    const wasChanged = this.isChanged;
    [this.saved, this.inherited, this.#owner, this.#isShown] = [given, inherited, owner, true];
    if (!wasChanged) this.discard();
  }

  discard() {
    this.value = this.saved;
    void this.check();
  }

  /**
   * The daemon's words about the option, with the field's label in place of the option's name.
   * @param {string} message
   */
  relabel(message) {
    const { name } = this.option;
    return message.startsWith(`${name} `) ? this.label + message.slice(name.length) : message;
  }

  /** Shows what the daemon thinks of the value, and returns whether it would take it. */
  async check() {
    const value = this.value;
    let complaint = "";
    try {
      if (this.grid || (this.isChanged && value !== "")) {
        const windows = await ask("check", { name: this.option.name, value: value || this.inherited });
        if (value === this.value) {
          this.grid?.show(windows);
          this.#drawn = value;
        }
      }
    } catch (error) {
      complaint = this.relabel(/** @type {Error} */ (error).message);
    }
    if (value === this.value) {
      setText(this.error, complaint.startsWith(this.label) ? complaint : sentence(complaint));
      this.input.ariaInvalid = String(complaint !== "");
    }
    return complaint === "";
  }
}
