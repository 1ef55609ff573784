// Builds and updates the page. Text only ever becomes text nodes.

import { sentence } from "./format.js";

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {T}
 */
export function find(selector, root = document) {
  const found = root.querySelector(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (found);
}

/**
 * @param {ParentNode} root
 * @param {string} name
 */
export const part = (root, name) => find(`[data-part="${name}"]`, root);

/** @param {string} name */
export function fromTemplate(name) {
  const template = /** @type {HTMLTemplateElement} */ (find(`#${name}-template`));
  return /** @type {HTMLElement} */ (document.importNode(template.content.children[0], true));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Leaves unchanged text alone, so that a selection survives and a screen reader stays quiet.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Gives `parent` one child for each item. Children that stay are kept, and so is the keyboard's focus.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {(item: Item) => string | number} keyOf
 * @param {(item: Item) => HTMLElement} create
 * @param {(child: HTMLElement, item: Item) => void} [update]
 */
export function showList(parent, items, keyOf, create, update) {
  const wanted = new Map(items.map((item) => [String(keyOf(item)), item]));
  /** @type {Map<string, HTMLElement>} */
  const kept = new Map();
  for (const child of /** @type {HTMLElement[]} */ ([...parent.children])) {
    const key = child.dataset.key ?? "";
    if (wanted.has(key)) kept.set(key, child);
    else child.remove();
  }
  [...wanted].forEach(([key, item], i) => {
    const child = kept.get(key) ?? create(item);
    child.dataset.key = key;
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
    update?.(child, item);
  });
}

/**
 * @param {HTMLSelectElement} select
 * @param {[value: string, label: string][]} choices
 */
export function showChoices(select, choices) {
  showList(
    select,
    choices,
    ([value]) => value,
    ([value]) => make("option", { value }),
    (option, [, label]) => setText(option, label),
  );
}

/** @typedef {Reason & {tone?: "warning" | "bad"}} Note */

/** @param {Note} note */
export function makeNote({ reason, remedy, tone }) {
  return make("p", { class: "note", "data-tone": tone ?? "" }, make("strong", {}, sentence(reason)), remedy);
}

/**
 * @param {HTMLElement} parent
 * @param {Note[]} notes
 */
export const showNotes = (parent, notes) => showList(parent, notes, (note) => JSON.stringify(note), makeNote);

/**
 * Resolves to the value of the button that closed the dialog; empty for Escape.
 * @param {string} name
 * @returns {Promise<string>}
 */
export function choose(name) {
  const dialog = /** @type {HTMLDialogElement} */ (find(`#${name}-dialog`));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }),
  );
}

let toastTimer = 0;

/** @param {string | Error} news */
export function toast(news) {
  find("#toast").textContent = sentence(news instanceof Error ? news.message : news);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => find("#toast").replaceChildren(), news instanceof Error ? 10_000 : 2500);
}

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** @param {string} name */
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
