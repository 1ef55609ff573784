// Speed and temperature over time, a line for each slot. A chart with nothing to show stays hidden.

import { colour, darkScheme, find } from "./dom.js";
import { number } from "./format.js";
import uPlot from "./lib/uplot.js";

const HEIGHT = 170;
const DAY_MS = 86_400_000;
const MOST_SAMPLES = 2000;

/** @type {(seconds: number, withSeconds: boolean) => string} */
const clock = (seconds, withSeconds) =>
  new Date(seconds * 1000).toLocaleTimeString(undefined, {
    hourCycle: "h23",
    hour: "2-digit",
    minute: "2-digit",
    second: withSeconds ? "2-digit" : undefined,
  });

class Chart {
  /** @type {uPlot | undefined} */
  #plot;
  /** The slots and colours that the plot was made for. */
  #madeFor = "";
  /** @type {Sample | undefined} */
  #newest;

  /**
   * @param {"speed" | "temperature"} quantity
   * @param {uPlot.Range.Function} range
   */
  constructor(quantity, range) {
    this.quantity = quantity;
    this.range = range;
    this.figure = find(`#${quantity}-chart`);
    new ResizeObserver(() => this.#size().width > 0 && this.#plot?.setSize(this.#size())).observe(
      this.figure,
    );
  }

  #size() {
    return { width: find("figcaption", this.figure).clientWidth, height: HEIGHT };
  }

  /** @param {Sample[]} samples */
  show(samples) {
    const slots = [
      ...new Set(
        samples.flatMap(({ readings }) =>
          readings.filter((reading) => reading[this.quantity]).map(({ slot }) => slot),
        ),
      ),
    ].sort((a, b) => a - b);
    const madeFor = samples.length > 1 && slots.length > 0 ? `${slots} ${darkScheme.matches}` : "";
    if (madeFor !== this.#madeFor) {
      this.figure.hidden = madeFor === "";
      this.#plot?.destroy();
      this.#plot = madeFor ? new uPlot(this.#options(slots), undefined, this.figure) : undefined;
      this.#madeFor = madeFor;
      this.#newest = undefined;
    }
    if (this.#newest === samples.at(-1)) return;
    this.#newest = samples.at(-1);
    this.#plot?.setData([
      samples.map((sample) => sample.time_ms / 1000),
      ...slots.map((slot) =>
        samples.map(
          ({ readings }) => readings.find((reading) => reading.slot === slot)?.[this.quantity] ?? null,
        ),
      ),
    ]);
  }

  /**
   * @param {number[]} slots
   * @returns {uPlot.Options}
   */
  #options(slots) {
    const colours = colour("series").split(" ");
    const axis = {
      stroke: colour("quiet"),
      font: `12px ${getComputedStyle(this.figure).fontFamily}`,
      ticks: { show: false },
    };
    return {
      ...this.#size(),
      padding: [8, 8, 0, 0],
      cursor: { y: false, drag: { x: false } },
      legend: {
        show: slots.length > 1,
        live: false,
        markers: { width: 0, fill: (_, i) => colours[slots[i - 1] % colours.length] },
      },
      scales: { y: { range: this.range } },
      axes: [
        {
          ...axis,
          size: 26,
          space: 90,
          grid: { show: false },
          values: (_, ticks, _i, _space, step) => ticks.map((tick) => clock(tick, step < 60)),
        },
        {
          ...axis,
          size: 44,
          space: 36,
          grid: { stroke: colour("line"), width: 1 },
          values: (_, ticks) => ticks.map(number),
        },
      ],
      series: [
        {},
        ...slots.map((slot) => ({
          label: `Slot ${slot}`,
          stroke: colours[slot % colours.length],
          fill: slots.length === 1 ? `${colours[slot % colours.length]}18` : undefined,
          width: 2,
          points: { show: false },
          // A reading holds until the next, however long a pause keeps that away.
          paths: this.quantity === "speed" ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
        })),
      ],
    };
  }
}

const CHARTS = [
  new Chart("speed", (_, _least, most) => [0, most * 1.15 || 1]),
  new Chart("temperature", (_, least, most) => [
    Math.floor(least / 10) * 10 - 10,
    Math.ceil(most / 10) * 10 + 10,
  ]),
];

/** @param {State} state */
export function showCharts(state) {
  const end = state.samples?.at(-1)?.time_ms ?? 0;
  let samples = (state.samples ?? []).filter(({ time_ms }) => time_ms > end - DAY_MS && time_ms <= end);
  if (samples.length > MOST_SAMPLES) samples = samples.filter((_, i) => (samples.length - i) % 2 === 1);
  state.samples = samples;
  for (const chart of CHARTS) chart.show(samples);
}
