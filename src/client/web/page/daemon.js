// The connection to the daemon: keeps a copy of its state, and reconnects by itself.

/** @typedef {"online" | "offline" | "shut-out" | "locked" | "wrong" | "changed" | "too-soon"} Link */

/** The daemon says something at least every 15 s. */
const SILENCE_MS = 35_000;
const LONGEST_RETRY_MS = 4000;

/** @type {WebSocket | undefined} */
let socket;
/** @type {State | undefined} */
let state;
/** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
const awaited = new Map();
let nextId = 1;
let wantsPassword = false;
/** Whether the password under trial was typed just now, or is remembered from an earlier connection. */
let isPasswordFresh = false;
/** Why the daemon's options turn this page away. It holds until the page is let in again. */
export let shutOutReason = "";

/**
 * Applies `[key or index, ..., value]`. Null removes; the last index -2 appends every item.
 * @param {any} target
 * @param {any[]} update
 */
function apply(target, update) {
  const [key, value] = update.slice(-2);
  update.slice(0, -2).forEach((step, i) => {
    if (!Object.hasOwn(target, step)) target[step] = typeof update[i + 1] === "number" ? [] : {};
    target = target[step];
  });
  if (key === -2) for (const item of value) target.push(item);
  else if (value !== null) target[key] = value;
  else if (Array.isArray(target)) target.splice(key, 1);
  else delete target[key];
}

/**
 * Answers a demand for the password, and returns what the page should show meanwhile, if anything.
 * @param {"locked" | "wrong" | "too-soon"} demand
 * @param {WebSocket} own
 * @returns {Link | undefined}
 */
function unlock(demand, own) {
  const known = sessionStorage.getItem("password");
  if (known === null) return "locked";
  if (demand === "wrong") {
    sessionStorage.removeItem("password");
    return isPasswordFresh ? "wrong" : "changed";
  }
  // The daemon makes an address wait after a wrong password, and has not looked at this one.
  setTimeout(
    () =>
      own.readyState === WebSocket.OPEN && !state && own.send(sessionStorage.getItem("password") ?? known),
    demand === "too-soon" ? 1000 : 0,
  );
  return demand === "too-soon" ? demand : undefined;
}

/**
 * @param {(link: Link) => void} onLink
 * @param {(state: State) => void} onState
 */
export function connect(onLink, onState, retryMs = 250) {
  const path =
    wantsPassword || sessionStorage.getItem("password") !== null ? "api/dashboard/sign-in" : "api/dashboard";
  const own = new WebSocket(new URL(path, location.href.replace(/^http/, "ws")));
  socket = own;
  state = undefined;
  let silence = setTimeout(giveUp, SILENCE_MS);
  let isLocked = false;

  function giveUp() {
    clearTimeout(silence);
    own.onmessage = own.onclose = null;
    own.close();
    for (const { reject } of awaited.values()) reject(new Error("Pleat is not answering"));
    awaited.clear();
    // The daemon does not wait for ever for a password, which is no reason to take the form away.
    if (!isLocked) onLink(shutOutReason ? "shut-out" : "offline");
    setTimeout(() => connect(onLink, onState, Math.min(2 * retryMs, LONGEST_RETRY_MS)), retryMs);
  }

  own.onclose = giveUp;
  own.onmessage = (event) => {
    clearTimeout(silence);
    silence = setTimeout(giveUp, SILENCE_MS);
    retryMs = 250;
    const message = JSON.parse(event.data);
    if (message === "ping") return;
    if (typeof message === "string") {
      isLocked = true;
      shutOutReason = "";
      const link = unlock(/** @type {"locked" | "wrong" | "too-soon"} */ (message), own);
      if (link) onLink(link);
    } else if (message[0] === "shut-out") {
      shutOutReason = message[1];
      isLocked = false;
    } else if (!state) {
      isLocked = isPasswordFresh = false;
      shutOutReason = "";
      onState((state = message));
      onLink("online");
    } else if (message[0] === "reply") {
      const [, id, { result, error }] = message;
      if (error) awaited.get(id)?.reject(new Error(error));
      else awaited.get(id)?.resolve(result);
      awaited.delete(id);
    } else {
      apply(state, message);
      onState(state);
    }
  };
}

/** Connects again, so that a client that may only watch is asked for the password. */
export function askForPassword() {
  wantsPassword = true;
  socket?.close();
}

/** @param {string} password */
export function signIn(password) {
  sessionStorage.setItem("password", password);
  isPasswordFresh = true;
  if (socket?.readyState === WebSocket.OPEN) socket.send(password);
}

/**
 * Keeps a page that has changed the password signed in.
 * @param {string} password Empty if there is none any more.
 */
export function followPassword(password) {
  if (password) sessionStorage.setItem("password", password);
  else sessionStorage.removeItem("password");
}

/** A reload leaves nothing on the page that the password has shown. */
export function signOut() {
  sessionStorage.removeItem("password");
  location.reload();
}

/**
 * Sends a command whose answer does not matter. Returns whether it could.
 * @param {string} cmd
 * @param {object} members
 */
export function tell(cmd, members = {}) {
  if (!state || socket?.readyState !== WebSocket.OPEN) return false;
  socket.send(JSON.stringify({ cmd, ...members }));
  return true;
}

/** @type {DaemonOption[] | undefined} */
let options;

/** @returns {Promise<DaemonOption[]>} */
export const optionTable = async () => (options ??= /** @type {DaemonOption[]} */ (await ask("options")));

/**
 * Resolves once the state shows the command's effect.
 * @param {string} cmd
 * @param {object} members
 * @returns {Promise<any>}
 */
export function ask(cmd, members = {}) {
  return new Promise((resolve, reject) => {
    const id = nextId++;
    if (tell(cmd, { ...members, id })) awaited.set(id, { resolve, reject });
    else reject(new Error("Pleat is not answering"));
  });
}
