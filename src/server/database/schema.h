// The tables and indexes of each format, and the statements that migrate the rows.
#pragma once

namespace pleat::server::schema {

// Digests are raw bytes. Every column is NOT NULL.
inline constexpr const char* kTables = R"(
CREATE TABLE site (
  format {int}, revision {int}, url {text}, collection_urls {text}, root {text}, store {text});
CREATE TABLE cores (
  published {serial}, key {text} UNIQUE, type {int}, version {text}, manifest {text}, sha256 {blob},
  signature {blob}, certificate {text}, state {text} DEFAULT 'released');
CREATE TABLE projects (
  id {int} PRIMARY KEY, clones {int}, gens {int}, timeout_s {int}, deadline_s {int}, credit {int},
  max_failures {int}, salt {blob}, runs {int}, largest_run {int}, state {text} DEFAULT 'active', title {blank},
  description {blank}, cause {blank}, weight {int} DEFAULT 1, platforms {blank},
  least_precision {text} DEFAULT 'single', memory_mib {zero}, gpu_memory_mib {zero}, beta {zero}, key {zero},
  share_gpu {zero});
CREATE TABLE runs (
  project {int}, run {int}, inputs_key {text}, atoms {int}, temperature {real}, PRIMARY KEY (project, run));
CREATE TABLE units (
  id {serial}, project {int}, run {int}, clone {int}, gen {int}, state {text} DEFAULT 'waiting', holder {blank},
  reissue_at {zero}, failures {zero}, start_key {blank}, resume_key {blank}, resume_step {zero},
  result_key {blank}, done_at {zero}, donor {blank}, team {zero}, credit {zero}, core {blank}, platform {blank},
  device {blank}, used_precision {blank}, ns_per_day {real} DEFAULT 0, UNIQUE (project, run, clone, gen));
CREATE TABLE attempts (
  id {text} PRIMARY KEY, unit {int}, assignment_sha256 {blob}, client_id {blob}, donor {text}, team {int},
  issued {int}, expires {int}, sha256 {blob}, size {int}, upload_sha256 {blob}, upload_size {int}, closed {int},
  device {blank}, usage_percent {int} DEFAULT 100, seed {zero}, resume_key {blank}, signature {no_bytes},
  signer {blank}, upload_status {text} DEFAULT 'dumped', upload_round {zero}, assigned {zero}, timeout_s {zero},
  credit {zero});
CREATE TABLE signers (id {text} PRIMARY KEY, certificate {text}, intermediate {text});
CREATE TABLE upload_parts (
  attempt {text}, round {int}, first_byte {int}, size {int}, PRIMARY KEY (attempt, first_byte, round, size));
CREATE TABLE receipts (
  attempt {text}, status {text}, sha256 {blob}, time {int}, verdict {text}, credit {int}, reason {text},
  PRIMARY KEY (attempt, status, sha256));
CREATE TABLE failures (
  project {int}, run {int}, clone {int}, gen {int}, time {int}, reason {text}, evidence_key {text}, unit {int},
  client_id {no_bytes}, donor {blank}, forgiven {zero});
CREATE TABLE hosts (client_id {blob} PRIMARY KEY, donor {text}, streak {int}, rests_until {int});
CREATE TABLE contributions (
  client_id {blob}, device {text}, project {int}, donor {text}, team {int}, units {int}, credit {int},
  speed {real}, time {int}, PRIMARY KEY (client_id, device, project, donor, team));
CREATE TABLE legs (
  key {text} PRIMARY KEY, previous_key {text}, step {int}, done_at {int}, donor {text}, team {int}, credit {int},
  core {text}, platform {text}, device {text}, used_precision {text}, ns_per_day {real});
)";

inline constexpr const char* kColumnsSinceFormat4 = R"(
ALTER TABLE attempts ADD COLUMN resume_step {zero};
ALTER TABLE attempts ADD COLUMN platforms {blank};
ALTER TABLE attempts ADD COLUMN least_precision {text} DEFAULT 'single';
)";

// Format 3 turned late results away. A client that missed that answer still has its result.
inline constexpr const char* kFromFormat3 = R"(
UPDATE attempts SET resume_step = coalesce((SELECT step FROM legs WHERE key = attempts.resume_key), 0)
  WHERE closed = 0 AND resume_key <> '';
DELETE FROM receipts WHERE verdict = 'expired' AND status IN ('ok', 'returned');
)";

inline constexpr const char* kSinceFormat5 = R"(
ALTER TABLE projects ADD COLUMN features {blank};
ALTER TABLE projects ADD COLUMN planned_units {zero};
ALTER TABLE projects ADD COLUMN spot_check_percent {int} DEFAULT 5;
ALTER TABLE runs ADD COLUMN name {blank};
ALTER TABLE runs ADD COLUMN metadata {blank};
ALTER TABLE runs ADD COLUMN parent_project {zero};
ALTER TABLE runs ADD COLUMN parent_run {zero};
ALTER TABLE runs ADD COLUMN parent_clone {zero};
ALTER TABLE runs ADD COLUMN parent_gen {zero};
ALTER TABLE runs ADD COLUMN parent_frame {int} DEFAULT -1;
ALTER TABLE runs ADD COLUMN parent_key {blank};
ALTER TABLE runs ADD COLUMN clones {zero};
ALTER TABLE runs ADD COLUMN gens {zero};
ALTER TABLE runs ADD COLUMN priority {zero};
ALTER TABLE runs ADD COLUMN stopped {zero};
ALTER TABLE runs ADD COLUMN withdrawn {zero};
ALTER TABLE units ADD COLUMN client_id {no_bytes};
ALTER TABLE units ADD COLUMN slot {blank};
ALTER TABLE units ADD COLUMN priority {zero};
ALTER TABLE units ADD COLUMN stopped {zero};
ALTER TABLE legs ADD COLUMN client_id {no_bytes};
ALTER TABLE legs ADD COLUMN slot {blank};
ALTER TABLE legs ADD COLUMN unit {zero};
ALTER TABLE attempts ADD COLUMN features {blank};
ALTER TABLE attempts ADD COLUMN is_check {zero};
ALTER TABLE hosts ADD COLUMN dumps {zero};
ALTER TABLE hosts ADD COLUMN dump_streak {zero};
ALTER TABLE hosts ADD COLUMN dumped_at {zero};
ALTER TABLE hosts ADD COLUMN checks_passed {zero};
ALTER TABLE hosts ADD COLUMN banned {zero};
CREATE TABLE clones (
  project {int}, run {int}, clone {int}, gens {int}, priority {int}, stopped {int},
  PRIMARY KEY (project, run, clone));
CREATE TABLE checks (
  unit {int} PRIMARY KEY, project {int}, maker {blob}, holder {text}, reissue_at {int}, tries {int},
  doubter {blob}, found {real});
CREATE TABLE invalidations (
  key {text} PRIMARY KEY, project {int}, run {int}, clone {int}, gen {int}, time {int}, client_id {blob});
CREATE TABLE tokens (name {text} PRIMARY KEY, sha256 {blob}, read_only {int}, created {int});
CREATE TABLE pieces (hash {text} PRIMARY KEY, time {int});
)";

// A result or a hand-back has the time of its receipt, and that leads to the host.
inline constexpr const char* kFromFormat4 = R"(
DROP INDEX units_waiting;
UPDATE projects SET planned_units = runs * clones * gens;
UPDATE runs SET clones = projects.clones, gens = projects.gens FROM projects WHERE projects.id = runs.project;
INSERT INTO clones SELECT project, run, clone, gens, 0, 0 FROM units, projects
  WHERE projects.id = project AND gen = 0;
UPDATE units SET client_id = attempts.client_id, slot = attempts.device FROM attempts, receipts
  WHERE attempts.unit = units.id AND receipts.attempt = attempts.id AND receipts.time = units.done_at
  AND receipts.verdict = 'accepted' AND receipts.status IN ('ok', 'returned') AND attempts.donor = units.donor;
UPDATE legs SET client_id = attempts.client_id, slot = attempts.device, unit = attempts.unit
  FROM attempts, receipts, units
  WHERE receipts.time = legs.done_at AND receipts.attempt = attempts.id AND units.id = attempts.unit
  AND receipts.verdict = 'accepted' AND attempts.donor = legs.donor AND legs.key LIKE
  'results/' || units.project || '/run' || units.run || '/clone' || units.clone || '/gen' || units.gen || '-%';
INSERT INTO hosts (client_id, donor, streak, rests_until)
  SELECT client_id, max(donor), 0, 0 FROM attempts WHERE true GROUP BY client_id ON CONFLICT DO NOTHING;
)";

// What a request reads is found through an index that holds only live rows, so history costs it nothing.
inline constexpr const char* kIndexes = R"(
CREATE INDEX units_running ON units (project, reissue_at) WHERE state = 'running';
CREATE INDEX units_done ON units (project, done_at) WHERE state = 'done';
CREATE INDEX units_failed ON units (project) WHERE state = 'failed';
CREATE INDEX attempts_open ON attempts (client_id, expires) WHERE closed = 0;
CREATE INDEX failures_by_time ON failures (project, time);
CREATE INDEX failures_by_unit ON failures (unit);
)";

inline constexpr const char* kIndexesSinceFormat5 = R"(
CREATE INDEX units_waiting ON units (project, stopped, priority DESC, gen, id) WHERE state = 'waiting';
CREATE INDEX units_by_host ON units (client_id) WHERE result_key <> '';
CREATE INDEX attempts_by_unit ON attempts (unit, client_id);
CREATE INDEX legs_by_unit ON legs (unit);
CREATE INDEX runs_by_name ON runs (project, name);
CREATE INDEX runs_by_parent ON runs (parent_key);
CREATE INDEX checks_waiting ON checks (project, reissue_at);
CREATE INDEX checks_by_maker ON checks (maker);
CREATE INDEX invalidations_by_clone ON invalidations (project, run, clone);
)";

inline constexpr const char* kSinceFormat6 = R"(
ALTER TABLE site ADD COLUMN url_since {zero};
ALTER TABLE site ADD COLUMN restored {zero};
ALTER TABLE attempts ADD COLUMN address {blank};
CREATE TABLE machines (
  client_id {blob} PRIMARY KEY, name {text}, donor {text}, version {text}, devices {text}, address {text},
  seen_at {int}, session_number {int}, session_id {text});
CREATE TABLE reservations (attempt {text} PRIMARY KEY, client_id {blob}, address {text}, size {int});
CREATE TABLE payloads (
  key {text} PRIMARY KEY, project {int}, bytes {int}, time {int}, kept {text}, pending {int}, export {text});
CREATE TABLE removed_projects (id {int} PRIMARY KEY);
)";

inline constexpr const char* kIndexesSinceFormat6 = R"(
CREATE INDEX attempts_by_address ON attempts (address, expires) WHERE closed = 0;
CREATE INDEX machines_by_address ON machines (address);
CREATE INDEX reservations_by_host ON reservations (client_id);
CREATE INDEX reservations_by_address ON reservations (address);
CREATE INDEX payloads_by_time ON payloads (project, time);
)";

inline constexpr const char* kSinceFormat7 = R"(
ALTER TABLE projects ADD COLUMN xml_terms {blank};
ALTER TABLE attempts ADD COLUMN is_capped {zero};
)";

}  // namespace pleat::server::schema
