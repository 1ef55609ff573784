// The doctor's report on the machine, as the daemon sees it.

import { ask } from "./daemon.js";
import { find, make, makeNote, setText, toast } from "./dom.js";
import { count, dotted, gibibytes, sentence } from "./format.js";

/**
 * @param {string} title
 * @param {[label: string, tone: string]} verdict
 * @param {Record<string, string | undefined>} facts
 * @param {Problem[]} problems
 */
function makeCard(title, [label, tone], facts, problems) {
  return make(
    "article",
    { class: "card stack" },
    make(
      "div",
      { class: "title" },
      make("h2", {}, title),
      make("span", { class: "pill", "data-tone": tone }, label),
    ),
    make(
      "dl",
      { class: "facts" },
      ...Object.entries(facts).flatMap(([name, fact]) =>
        fact ? [make("dt", {}, name), make("dd", {}, fact)] : [],
      ),
    ),
    ...problems.map(({ cause, fix }) => makeNote({ reason: cause, remedy: fix, tone: "warning" })),
  );
}

/** @param {DoctorReport["gpus"][number]} gpu */
function makeGpuCard(gpu) {
  /** @param {GpuView} view */
  const driver = (view) =>
    view ? dotted(`driver ${view.driver}`, view.compute && `compute ${view.compute}`) : undefined;
  const memory = (gpu.cuda ?? gpu.hip ?? gpu.opencl)?.memory_bytes;
  return makeCard(
    gpu.name,
    gpu.platforms.length > 0 ? [`Folds on ${gpu.platforms[0]}`, "good"] : ["Cannot fold", "bad"],
    {
      Id: gpu.id,
      Memory: memory ? gibibytes(memory) : undefined,
      CUDA: driver(gpu.cuda),
      HIP: driver(gpu.hip),
      OpenCL: driver(gpu.opencl),
    },
    gpu.problems,
  );
}

/** @param {DoctorReport} report */
function show({ healthy, system, core, sandbox, gpus, problems }) {
  setText(
    find("#verdict"),
    !healthy
      ? "Something keeps a GPU from folding. The fix is below."
      : gpus.length > 0
        ? "Every GPU can fold."
        : "No GPU was found, so the processor folds.",
  );
  const isSound = sandbox.sufficient && (healthy || problems.length === 0);
  find("#report").replaceChildren(
    ...gpus.map(makeGpuCard),
    makeCard(
      "This machine",
      isSound ? ["Ready", "good"] : ["Needs a look", "warning"],
      {
        Processor: dotted(system.cpu, count(system.cpus, "thread")),
        Memory: gibibytes(system.memory_bytes),
        System: dotted(`Linux ${system.kernel}`, `glibc ${system.glibc}`),
        Core: core
          ? dotted(`${core.version} (${core.variant})`, `OpenMM ${core.openmm}`)
          : "None has been downloaded yet",
        Sandbox: sentence(sandbox.summary),
      },
      sandbox.sufficient
        ? problems
        : [...problems, { cause: "cores cannot be fully confined", fix: sandbox.fix }],
    ),
  );
}

/** The report is fetched again when the slots change, which a new probe of the devices would cause. */
let fetchedFor = "";

/** @type {View} */
export const doctor = {
  open: () => (fetchedFor = ""),

  render({ status }) {
    const slots = JSON.stringify(status.slots.map((slot) => [slot.description, slot.status]));
    if (slots !== fetchedFor) ask("doctor").then(show, toast);
    fetchedFor = slots;
  },
};
