// Shows one view at a time, and whether the daemon is there.

import { askForPassword, connect, shutOutReason, signIn, signOut } from "./daemon.js";
import { doctor } from "./doctor.js";
import { find, setText, showNotes } from "./dom.js";
import { history } from "./history.js";
import { takeInvitation } from "./join.js";
import { labs } from "./labs.js";
import { log } from "./log.js";
import { machines } from "./machines.js";
import { overview } from "./overview.js";
import { settings } from "./settings.js";

/** @type {Record<string, View>} */
const VIEWS = { overview, labs, machines, history, log, doctor, settings };
/** @type {Partial<Record<import("./daemon.js").Link, string>>} */
const REFUSALS = {
  wrong: "That is not the password",
  changed: "The password has been changed. Give the new one",
  "too-soon": "Checking; this takes a few seconds after a wrong password",
};

/** @type {State | undefined} */
let state;
/** @type {View | undefined} */
let shown;
let isOnline = false;
let isRenderDue = false;

function render() {
  isRenderDue = false;
  if (!state) return;
  setText(find("#host"), state.host);
  setText(find("#version"), `Pleat ${state.status.version}`);
  find("#limit").hidden = !state.limit || !isOnline;
  setText(find("#limit-text"), `${state.limit?.replace(/^t/, "T")}.`);
  find("#ask-password").hidden = !state.has_password;
  find("#sign-out").hidden = !state.signed_in || !isOnline;
  showNotes(
    find("#alerts"),
    state.status.alerts.map(({ kind, reason, remedy }) => ({
      reason,
      remedy,
      tone: kind === "newer-client" ? "warning" : "bad",
    })),
  );
  shown?.render(state);
}

/** A tab in the background asks the daemon for no log and no frames. */
function route() {
  takeInvitation();
  const name = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "overview";
  for (const other of Object.keys(VIEWS)) {
    find(`#view-${other}`).hidden = other !== name;
    find(`nav [href="#${other}"]`).ariaCurrent = other === name ? "page" : null;
  }
  shown?.close?.();
  shown = isOnline && !document.hidden ? VIEWS[name] : undefined;
  shown?.open?.();
  render();
}

/** @param {import("./daemon.js").Link} link */
function showLink(link) {
  isOnline = link === "online";
  const isLocked = !isOnline && link !== "offline" && link !== "shut-out";
  find("#shut-out").hidden = link !== "shut-out";
  setText(find("#shut-out-text"), `${shutOutReason}.`);
  find("#offline").hidden = link !== "offline";
  find("#login").hidden = !isLocked;
  setText(find("#login-error"), REFUSALS[link] ?? "");
  find("main").hidden = isLocked || !state;
  find("main").inert = !isOnline;
  document.title = isOnline ? `Pleat on ${state?.host}` : "Pleat is not connected";
  if (isLocked) find("#password").focus();
  route();
}

find("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (find("#password"));
  signIn(input.value);
  input.value = "";
});
find("#sign-out").addEventListener("click", signOut);
find("#ask-password").addEventListener("click", askForPassword);
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", route);
route();

connect(showLink, (newState) => {
  state = newState;
  if (!isRenderDue) requestAnimationFrame(render);
  isRenderDue = true;
});
