// The week as a grid of hours that can be painted with the mouse, tapped, or walked with the arrow keys.

import { make, setText, toast } from "./dom.js";

const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const DAY_MINUTES = 24 * 60;
const PRESETS = { Always: "", Nights: "22:00-07:00", "Nights and weekends": "22:00-07:00; Sat,Sun" };
/** @type {Partial<Record<string, [right: number, down: number]>>} */
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @param {number} value */
const twoDigits = (value) => String(value).padStart(2, "0");
/** @param {number} minute */
const clock = (minute) => `${twoDigits(Math.floor(minute / 60))}:${twoDigits(minute % 60)}`;

/**
 * Where each run of ones begins and ends.
 * @param {ArrayLike<number>} flags
 */
function runsIn(flags) {
  const runs = [];
  for (let i = 0; i < flags.length; ++i) {
    if (flags[i] && !flags[i - 1]) runs.push([i, i]);
    if (flags[i]) runs[runs.length - 1][1] = i + 1;
  }
  return runs;
}

/**
 * The schedule option's text for a week of minutes; empty for always.
 * @param {Uint8Array} minutes
 */
function toText(minutes) {
  if (minutes.every(Boolean)) return "";
  const hours = DAYS.map((_, day) =>
    runsIn(minutes.subarray(day * DAY_MINUTES, (day + 1) * DAY_MINUTES))
      .map((run) => run.map(clock).join("-"))
      .join(","),
  );
  return [...new Set(hours)]
    .filter(Boolean)
    .map((times) => {
      const days = runsIn(hours.map((other) => Number(other === times))).map(([first, end]) =>
        end - first === 1 ? DAYS[first] : DAYS[first] + (end - first === 2 ? "," : "-") + DAYS[end - 1],
      );
      return times === "00:00-24:00" ? days.join(",") : `${days.join(",")} ${times}`;
    })
    .join("; ");
}

export class WeekGrid {
  /** By the minute, so that painting one hour keeps a half hour that was typed for another. */
  #minutes = new Uint8Array(DAYS.length * DAY_MINUTES).fill(1);
  /** @type {HTMLButtonElement[]} */
  #cells = [];
  /** What the user does waits here until the grid shows the field's text, which only the daemon can read. */
  #queue = Promise.resolve();
  /** @type {{from: number, brush: number, before: Uint8Array<ArrayBuffer>} | undefined} */
  #stroke;
  /** Whether the last press was a mouse's, which has painted by the time that its click comes. */
  #isByMouse = false;
  #zone = make("span", { class: "quiet" });

  /**
   * @param {(schedule: string, isDrawn: boolean) => void} onChange
   * @param {() => Promise<void>} catchUp Resolves once show() has been called for the field's present text.
   */
  constructor(onChange, catchUp) {
    this.onChange = onChange;
    this.catchUp = catchUp;
    this.week = make(
      "div",
      { class: "week", role: "group", "aria-label": "Hours of the week in which to fold" },
      make("span"),
    );
    for (let hour = 0; hour < 24; ++hour)
      this.week.append(make("span", { "aria-hidden": "true" }, hour % 3 === 0 ? twoDigits(hour) : ""));
    for (const day of DAYS) {
      this.week.append(make("span", { class: "day", "aria-hidden": "true" }, day));
      for (let hour = 0; hour < 24; ++hour) this.week.append(this.#makeCell(`${day} ${clock(hour * 60)}`));
    }
    const presets = Object.entries(PRESETS).map(([label, schedule]) =>
      Object.assign(make("button", { type: "button" }, label), {
        onclick: () => this.#inTurn(() => onChange(schedule, false)),
      }),
    );
    this.element = make(
      "div",
      { class: "schedule" },
      make("div", { class: "buttons" }, ...presets, this.#zone),
      make(
        "div",
        { class: "days", "aria-hidden": "true" },
        make("span"),
        ...DAYS.map((day) => make("span", {}, day)),
      ),
      this.week,
    );
    this.#draw();
  }

  /** @param {string} label */
  #makeCell(label) {
    const index = this.#cells.length;
    const cell = make("button", {
      type: "button",
      "aria-label": label,
      title: label,
      tabindex: index === 0 ? "0" : "-1",
    });
    cell.onpointerdown = (event) => {
      // A finger must be able to scroll, so only a mouse paints by dragging.
      this.#isByMouse = event.pointerType === "mouse" && event.button === 0;
      if (!this.#isByMouse) return;
      cell.setPointerCapture(event.pointerId);
      this.#inTurn(() => this.#begin(index));
    };
    cell.onpointermove = (event) => {
      if (!this.#isByMouse || !cell.hasPointerCapture(event.pointerId)) return;
      const nearest = this.#nearest(event);
      this.#inTurn(() => this.#paintTo(nearest));
    };
    cell.onclick = (event) => {
      if (!this.#isByMouse || event.detail === 0) this.#inTurn(() => this.#begin(index));
    };
    cell.onfocus = () => this.#cells.forEach((other) => (other.tabIndex = other === cell ? 0 : -1));
    cell.onkeydown = (event) => {
      const move = MOVES[event.key];
      if (!move) return;
      event.preventDefault();
      const [hours, days] = getComputedStyle(this.week).gridAutoFlow === "column" ? [move[1], move[0]] : move;
      this.#cells[index + hours + 24 * days]?.focus();
    };
    this.#cells.push(cell);
    return cell;
  }

  /** @param {() => void} action */
  #inTurn(action) {
    this.#queue = this.#queue.then(this.catchUp).then(action);
  }

  /** Resolves once all that the user has done is in the field. */
  settled() {
    return this.#queue;
  }

  /**
   * The hour under the pointer, or the closest one if it has left the grid.
   * @param {PointerEvent} event
   */
  #nearest({ clientX, clientY }) {
    const distances = this.#cells.map((cell) => {
      const { x, y, width, height } = cell.getBoundingClientRect();
      return Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
    });
    return distances.indexOf(Math.min(...distances));
  }

  /** @param {number} from */
  #begin(from) {
    this.#stroke = {
      from,
      brush: Number(this.#cells[from].ariaPressed !== "true"),
      before: this.#minutes.slice(),
    };
    this.#paintTo(from);
  }

  /**
   * Paints the rectangle between the stroke's first hour and this one, whatever way the pointer took.
   * @param {number} to
   */
  #paintTo(to) {
    if (!this.#stroke) return;
    const { from, brush, before } = this.#stroke;
    const [firstDay, lastDay] = [from, to].map((hour) => Math.floor(hour / 24)).sort((a, b) => a - b);
    const [firstHour, lastHour] = [from, to].map((hour) => hour % 24).sort((a, b) => a - b);
    const minutes = before.slice();
    for (let day = firstDay; day <= lastDay; ++day)
      minutes.fill(brush, day * DAY_MINUTES + firstHour * 60, day * DAY_MINUTES + (lastHour + 1) * 60);
    if (minutes.every((value, minute) => value === this.#minutes[minute])) return;
    if (!minutes.includes(1)) return toast("A schedule needs at least one hour. To stop folding, pause");
    this.#minutes = minutes;
    this.#draw();
    this.onChange(toText(minutes), true);
  }

  /** @param {string} zone */
  showZone(zone) {
    setText(this.#zone, `Pleat folds in the coloured hours, by the machine’s clock (${zone}).`);
  }

  #draw() {
    this.#cells.forEach((cell, hour) => {
      const minutes = this.#minutes.subarray(hour * 60, (hour + 1) * 60);
      cell.ariaPressed = !minutes.includes(1) ? "false" : minutes.includes(0) ? "mixed" : "true";
    });
  }

  /** @param {[begin: number, end: number][]} windows In minutes since Monday; none for always. */
  show(windows) {
    this.#minutes.fill(windows.length === 0 ? 1 : 0);
    for (const [begin, end] of windows) this.#minutes.fill(1, begin, end);
    this.#draw();
  }
}
