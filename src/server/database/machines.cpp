// Machines, and the room that their uploads take.
#include "tables.h"

namespace pleat::server {

void sql::visit(Columns& column, Machine& machine) {
  column.table = "machines";
  column("client_id", machine.client_id, Value::Kind::kBlob);
  column("name", machine.name);
  column("donor", machine.user);
  column("version", machine.version);
  column("devices", machine.devices);
  column("address", machine.address);
  column("seen_at", machine.seen_at);
  column("session_number", machine.session.number);
  column("session_id", machine.session.id);
}

void sql::visit(Columns& column, Reservation& reservation) {
  column.table = "reservations";
  column("attempt", reservation.attempt);
  column("client_id", reservation.client_id, Value::Kind::kBlob);
  column("address", reservation.address);
  column("size", reservation.size);
}

std::optional<Machine> MachineTable::find(const std::string& client_id) {
  return sql::find<Machine>(*pool_, "WHERE client_id = ?", {sql::blob(client_id)});
}

void MachineTable::save(const Machine& machine) {
  sql::insert(*pool_, machine,
              "ON CONFLICT (client_id) DO UPDATE SET name = excluded.name, donor = excluded.donor, "
              "version = excluded.version, devices = excluded.devices, address = excluded.address, "
              "seen_at = excluded.seen_at, session_number = excluded.session_number, "
              "session_id = excluded.session_id WHERE excluded.session_number >= machines.session_number");
}

void MachineTable::note_seen(const std::string& client_id, WallTime now) {
  pool_->execute("UPDATE machines SET seen_at = ? WHERE client_id = ?", {now, sql::blob(client_id)});
}

std::int64_t MachineTable::count_at(const std::string& address) {
  return pool_->integer("SELECT count(*) FROM machines WHERE address = ?", {address});
}

void MachineTable::forget_unseen_since(WallTime time) {
  pool_->execute(
      "DELETE FROM machines WHERE seen_at < ? AND "
      "(SELECT count(*) FROM hosts WHERE hosts.client_id = machines.client_id) = 0",
      {time});
}

bool ReservationTable::has(const std::string& attempt, std::uint64_t size) {
  return pool_->integer("SELECT count(*) FROM reservations WHERE attempt = ? AND size = ?", {attempt, size}) >
         0;
}

void ReservationTable::add(const Reservation& reservation) {
  sql::insert(*pool_, reservation,
              "ON CONFLICT (attempt) DO UPDATE SET address = excluded.address, size = excluded.size");
}

void ReservationTable::remove(const std::string& attempt) {
  pool_->execute("DELETE FROM reservations WHERE attempt = ?", {attempt});
}

std::uint64_t ReservationTable::bytes_of_host(const std::string& client_id) {
  return pool_->integer("SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM reservations WHERE client_id = ?",
                        {sql::blob(client_id)});
}

std::uint64_t ReservationTable::bytes_of_address(const std::string& address) {
  return pool_->integer("SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM reservations WHERE address = ?",
                        {address});
}

void ReservationTable::remove_stale(WallTime now) {
  // "+ 0" keeps PostgreSQL from searching the index of open attempts instead of going by the id.
  pool_->execute(
      "DELETE FROM reservations WHERE "
      "(SELECT count(*) FROM attempts WHERE id = attempt AND closed + 0 = 0 AND expires >= ?) = 0",
      {now});
}

}  // namespace pleat::server
