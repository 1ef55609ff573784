// Joining a lab: its link, a look at its name and fingerprint, and a confirmation.

import { ask } from "./daemon.js";
import { choose, find, setText, toast } from "./dom.js";
import { fingerprint, sentence } from "./format.js";

const form = find("#join");
const link = /** @type {HTMLInputElement} */ (find("#join-link"));
const button = /** @type {HTMLButtonElement} */ (find("button", form));

/** @type {Lab[]} */
let joined = [];

/**
 * Anyone can serve a lab's root certificate, so a true fingerprint does not vouch for a new address.
 * @param {LabPreview} lab
 */
function changeBy({ id, url, fingerprint: given }) {
  // As in the daemon, the root decides which lab changes, and the address only failing that.
  const known = joined.find((lab) => lab.id === id) ?? joined.find((lab) => lab.url === url);
  if (!known || (known.id === given && known.url === url)) return "";
  return known.url !== url
    ? `You have joined this lab at ${known.url}. Its requests, with your passkey, would go to the new address instead.`
    : "You have joined the lab at this address with another fingerprint, which this one would replace.";
}

/** A lab's page links to #join=LINK. Any page could, so that only fills the field in. */
export function takeInvitation() {
  const invitation = new URLSearchParams(location.hash.slice(1)).get("join");
  if (invitation === null) return;
  link.value = invitation;
  history.replaceState(null, "", "#labs");
}

async function join() {
  /** @type {LabPreview} */
  const lab = await ask("preview", { link: link.value });
  setText(find("#join-title"), `Join ${lab.title || new URL(lab.url).host}?`);
  setText(find("#join-url"), lab.url);
  setText(find("#join-fingerprint"), fingerprint(lab.fingerprint));
  setText(find("#join-change"), changeBy(lab));
  if (!(await choose("join"))) return;
  await ask("join", { fingerprint: lab.fingerprint });
  link.value = "";
  toast("Joined");
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  setText(find("#join-error"), "");
  button.disabled = true;
  join()
    .catch((error) => setText(find("#join-error"), sentence(error.message)))
    .finally(() => (button.disabled = false));
});

/**
 * @param {HTMLElement} parent
 * @param {State} state
 */
export function showJoin(parent, { may_choose_labs, status }) {
  joined = status.labs;
  if (form.parentElement !== parent) parent.append(form);
  find("#join-entry").hidden = !may_choose_labs;
  setText(
    find("#join-help"),
    may_choose_labs
      ? "Paste the link from the lab’s page. You will see the lab’s name before anything changes."
      : "A lab runs programs here, so it can be joined only on the machine itself: open this page there at " +
          "127.0.0.1, in an account of the daemon’s group, or run sudo pleatctl join with the lab’s link.",
  );
}
