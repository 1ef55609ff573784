// Attempts, their uploads and their receipts.
#include "tables.h"

namespace pleat::server {

bool AttemptTables::add(const Attempt& attempt) {
  return !pool_
              ->query(sql::insert_statement<Attempt>("ON CONFLICT DO NOTHING RETURNING unit"),
                      sql::columns_of(attempt).values)
              .empty();
}

bool AttemptTables::seal(const Attempt& attempt) {
  constexpr const char* kStatement =
      "UPDATE attempts SET sha256 = ?, size = ?, signature = ?, signer = ? WHERE id = ? AND issued = ? AND "
      "length(sha256) = 0 AND (SELECT count(*) FROM units WHERE units.id = unit AND (is_check = 1 OR "
      "holder = attempts.id) AND attempts.resume_key IN ('', resume_key)) = 1 RETURNING unit";
  const sql::Row parameters{sql::blob(attempt.sha256), attempt.size, sql::blob(attempt.recipe.signature),
                            attempt.recipe.signer,     attempt.id,   attempt.issued};
  return !pool_->query(kStatement, parameters).empty();
}

std::int64_t AttemptTables::count_open(const std::string& client_id, WallTime now) {
  return pool_->integer("SELECT count(*) FROM attempts WHERE client_id = ? AND closed = 0 AND expires > ?",
                        {sql::blob(client_id), now});
}

std::int64_t AttemptTables::count_open_at(const std::string& address, WallTime now) {
  return pool_->integer("SELECT count(*) FROM attempts WHERE address = ? AND closed = 0 AND expires > ?",
                        {address, now});
}

std::vector<Attempt> AttemptTables::open_of(const std::string& client_id) {
  return sql::select<Attempt>(*pool_, "WHERE client_id = ? AND closed = 0", {sql::blob(client_id)});
}

void AttemptTables::set_expiry(const std::string& id, WallTime expires) {
  pool_->execute("UPDATE attempts SET expires = ? WHERE id = ?", {expires, id});
}

void AttemptTables::restart_deadlines(WallTime now) {
  // The time of issue stays, since the packed unit holds it.
  constexpr const char* kDeadline =
      "(SELECT 1000 * deadline_s FROM projects, units WHERE units.id = unit AND projects.id = project)";
  pool_->execute(
      fmt::format(
          "UPDATE attempts SET expires = ? + {0} WHERE closed = 0 AND issued > ? AND expires > ? + {0}",
          kDeadline),
      {now, now + kClockSlack, now + kClockSlack});
}

void AttemptTables::close(const std::string& id) {
  pool_->execute("UPDATE attempts SET closed = 1, signature = ?, signer = '' WHERE id = ?",
                 {sql::blob(""), id});
}

void AttemptTables::remove(const std::string& id) {
  pool_->execute("DELETE FROM attempts WHERE id = ?", {id});
}

std::optional<Attempt> AttemptTables::find(const std::string& id, Read read) {
  return sql::find<Attempt>(*pool_, "WHERE id = ?", {id}, read);
}

std::optional<Holding> AttemptTables::holding(const std::string& attempt, Read read) {
  static const std::string statement =
      fmt::format("SELECT {}, {} FROM attempts, units WHERE attempts.id = ? AND units.id = attempts.unit",
                  sql::columns_of(Attempt()).list(), sql::columns_of(Unit()).list());
  return sql::first_of(sql::records_in<Holding>(pool_->query(statement + sql::locking(read), {attempt})));
}

std::vector<Attempt> AttemptTables::unsealed(WallTime issued_before) {
  return sql::select<Attempt>(*pool_, "WHERE closed = 0 AND length(sha256) = 0 AND issued < ?",
                              {issued_before});
}

void AttemptTables::set_offer(const std::string& attempt, const Offer& offer) {
  pool_->execute(
      "UPDATE attempts SET upload_status = ?, upload_sha256 = ?, upload_size = ?, upload_round = ?, "
      "assigned = ?, timeout_s = ?, credit = ? WHERE id = ? AND upload_round <= ?",
      {std::string(protocol::kResultStatusNames.of(offer.status)), sql::blob(offer.sha256), offer.size,
       offer.round, offer.assigned, offer.timeout.count(), offer.credit, attempt, offer.round});
}

void AttemptTables::add_certificates(const Certificates& certificates) {
  sql::insert(*pool_, certificates, "ON CONFLICT DO NOTHING");
}

Certificates AttemptTables::certificates(const std::string& id) {
  return sql::get<Certificates>(*pool_, "WHERE id = ?", {id});
}

void UploadPartTable::add(const UploadPart& part) {
  sql::insert(*pool_, part, "ON CONFLICT DO NOTHING");
}

void UploadPartTable::remove(const UploadPart& part) {
  pool_->execute("DELETE FROM upload_parts WHERE attempt = ? AND round = ? AND first_byte = ? AND size = ?",
                 sql::columns_of(part).values);
}

std::vector<UploadPart> UploadPartTable::of(const std::string& attempt) {
  return sql::select<UploadPart>(*pool_, "WHERE attempt = ? ORDER BY first_byte", {attempt});
}

std::vector<UploadPart> UploadPartTable::stale(WallTime now) {
  // "+ 0" keeps PostgreSQL from searching the index of open attempts instead of going by the id.
  return sql::select<UploadPart>(
      *pool_,
      "WHERE (SELECT count(*) FROM attempts WHERE id = attempt AND closed + 0 = 0 AND expires >= ?) = 0",
      {now});
}

void AttemptTables::add_receipt(protocol::ResultStatus status, const protocol::Receipt& receipt) {
  sql::insert(*pool_, sql::ReceiptRow{status, receipt}, "ON CONFLICT DO NOTHING");
}

std::optional<protocol::Receipt> AttemptTables::receipt(const std::string& attempt,
                                                        const protocol::Results& results) {
  const auto row = sql::find<sql::ReceiptRow>(
      *pool_, "WHERE attempt = ? AND status = ? AND sha256 = ?",
      {attempt, std::string(protocol::kResultStatusNames.of(results.status)), sql::blob(results.sha256)});
  return row ? std::optional(row->receipt) : std::nullopt;
}

}  // namespace pleat::server
