// What dashboard_session.cpp sends. A member whose value would be null is left out of the state.

interface Reason {
  reason: string;
  remedy: string;
}

interface Slot extends Reason {
  id: number;
  type: "cpu" | "gpu";
  description: string;
  status: "RUNNING" | "FINISHING" | "STOPPING" | "READY" | "PAUSED" | "FAILED" | "DISABLED";
  intent: "fold" | "finish" | "pause";
  retry_in_s?: number;
  platform: string;
  fallbacks: (Reason & { platform: string })[];
  usage_percent: number;
  temperature_c?: number;
  power_w?: number;
  notes: Reason[];
}

interface Place {
  id: string;
  slot: number;
  project: number;
  title: string;
  lab: string;
  run: number;
  clone: number;
  gen: number;
  ns_per_day: number;
}

interface Unit extends Place, Reason {
  queue_id: number;
  description: string;
  link: string;
  phase: "offered" | "downloading" | "ready" | "sending";
  activity: string;
  running: boolean;
  step: number;
  total_steps: number;
  time_left_s?: number;
  bytes_done: number;
  bytes_total: number;
  points_per_day: number;
}

interface EndedUnit extends Place {
  ended: string;
  outcome: string;
  credit: number;
  platform: string;
  energy_wh: number | null;
  reason: string;
}

interface Totals {
  points: number;
  units: number;
  simulated_ns: number;
}

interface Rank {
  rank: number;
  of: number;
}

interface MachineFigures {
  slots: number;
  slots_folding: number;
  ns_per_day: number;
  points_per_day: number;
  temperature_c?: number;
}

interface Machine extends MachineFigures, Reason {
  /** Its address, or "this". */
  id: string;
  state: "asking" | "away" | "refused" | "folding" | "finishing" | "paused" | "waiting" | "failed";
}

interface Lab extends Reason {
  title: string;
  totals: Totals;
  user_rank?: Rank;
  team_rank?: Rank;
  id: string;
  name: string;
  url: string;
  share: number;
  user: string;
  team: number;
  leaving: boolean;
  folding: boolean;
  units: number;
  retry_in_s?: number;
}

interface LabPreview {
  /** That of a joined lab, if this is one under a later root. */
  id: string;
  title: string;
  url: string;
  fingerprint: string;
}

interface Sample {
  time_ms: number;
  readings: { slot: number; speed: number; temperature: number | null }[];
}

interface LogLine {
  line: string;
  level: "debug" | "info" | "warning" | "error";
  slot: number | null;
  unit: number | null;
}

type Vector = [number, number, number];

interface Topology {
  /** Symbol, charge, radius, mass and atomic number. */
  atoms: [string, number, number, number, number][];
  bonds: [number, number][];
}

type Values = Partial<Record<string, string>>;

interface State {
  host: string;
  status: Reason & {
    version: string;
    problems: Reason[];
    points_per_day: number;
    slots: Slot[];
    units: Unit[];
    labs: Lab[];
    totals: Totals;
    alerts: (Reason & { kind: "not-folding" | "quarantined" | "newer-client" })[];
  };
  values: Values;
  overrides: Values;
  slot_values: Partial<Record<string, Values>>;
  /** The main lab is not among them: its values are `values`. */
  lab_values: Partial<Record<string, Values>>;
  /** Why this client may not change anything, and what to do about that. */
  limit?: string;
  has_password: boolean;
  signed_in: boolean;
  may_choose_labs: boolean;
  time_zone: string;
  others?: { machines: Machine[]; totals: MachineFigures & { machines: number; answering: number } };
  samples?: Sample[];
  log?: LogLine[];
  wus?: EndedUnit[];
  /** Positions are in nm. */
  viz?: Partial<Record<string, { topology?: Topology; frames?: Vector[][] }>>;
}

interface DaemonOption {
  name: string;
  kind: "switch" | "choice" | "number" | "secret" | "text";
  default: string;
  help: string;
  choices: string[];
  per_slot: boolean;
  /** Whether it has any effect in a slot of that type. */
  cpu: boolean;
  gpu: boolean;
  local: boolean;
  at_start: boolean;
}

interface Problem {
  cause: string;
  fix: string;
}

type GpuView = { driver: string; compute: string; memory_bytes: number } | null;

interface DoctorReport {
  healthy: boolean;
  system: { kernel: string; glibc: string; cpu: string; cpus: number; memory_bytes: number };
  core: { version: string; variant: string; openmm: string } | null;
  sandbox: { sufficient: boolean; summary: string; fix: string };
  gpus: {
    id: string;
    name: string;
    cuda: GpuView;
    hip: GpuView;
    opencl: GpuView;
    platforms: string[];
    problems: Problem[];
  }[];
  problems: Problem[];
}

/** `open` comes when the view is shown, and again after a reconnection; `render` whenever the state changes. */
interface View {
  open?(): void;
  close?(): void;
  render(state: State): void;
}
