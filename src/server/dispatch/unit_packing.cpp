#include "unit_packing.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/contracts/unitfile/result.h"

#include "attempts.h"

namespace pleat::server {
namespace {

/// With the hash, since another server may have sealed the attempt with other bytes.
std::string cache_name(const Attempt& attempt) {
  return attempt.id + attempt.sha256;
}

}  // namespace

std::optional<Content> UnitPacker::take_start_state(const Unit& unit) {
  if (unit.start_key.empty()) {
    return std::nullopt;
  }
  const std::optional<Content> cached = cache_.find(unit.start_key);
  cache_.drop(unit.start_key);
  return cached ? *cached : store_.fetch_file(unit.start_key, unitfile::kFinalStateFile);
}

std::optional<Content> UnitPacker::write(const Unit& unit, Attempt& attempt,
                                         const std::function<unitfile::Seal(std::string_view)>& seal) {
  const std::shared_ptr<const RunFacts> facts = runs_.facts(unit.project, unit.run);
  runs_.fetch_inputs(facts->run);
  const Fetched resume =
      attempt.recipe.resume_key.empty() ? Fetched() : store_.fetch(attempt.recipe.resume_key);
  if (!resume.path.empty()) {
    store_.check_hashes(attempt.recipe.resume_key, resume.path,
                        [](std::string_view name) { return name.starts_with(unitfile::kResumeFolder); });
  }
  const double temperature = facts->run.temperature;
  const unitfile::UnitDescription description{
      coordinates_of(unit), attempt.issued, attempt.recipe.seed,
      unit.gen == 0 && temperature > 0 ? std::optional(temperature) : std::nullopt,
      database_.catalog.required_project(unit.project).needs.platforms};

  const std::vector<archive::Member> files =
      unitfile::unit_files(facts->inputs, take_start_state(unit),
                           resume.path.empty() ? fs::path() : resume.path / unitfile::kResumeFolder);

  ContentWriter output(store_.cache());
  crypto::Sha256 hash;
  FunctionSink both([&](std::string_view bytes) {
    hash.write(bytes);
    output.write(bytes);
  });
  unitfile::write_unit(both, description, files, seal);
  const std::string digest = hash.digest();
  if (!attempt.sha256.empty() && attempt.sha256 != digest) {
    return std::nullopt;
  }
  Content packed = output.finish();
  attempt.sha256 = digest;
  attempt.size = packed.size();
  cache_.put(cache_name(attempt), packed);
  return packed;
}

std::string UnitPacker::register_signer(const ServerKeys& keys) {
  const std::string id = to_hex(crypto::sha256(keys.work.certificate + keys.work.intermediate).substr(0, 8));
  std::unique_lock lock(mutex_);
  if (signer_ != id) {
    lock.unlock();
    database_.attempts.add_certificates({id, keys.work.certificate, keys.work.intermediate});
    lock.lock();
    signer_ = id;
  }
  return id;
}

bool UnitPacker::pack(const Unit& unit, const ServerKeys& keys, Attempt& attempt) {
  attempt.recipe.signer = register_signer(keys);
  const auto sign = [&](std::string_view digest) {
    attempt.recipe.signature = keys.work.key.sign(digest);
    return unitfile::Seal{attempt.recipe.signature, keys.work.certificate, keys.work.intermediate};
  };
  return write(unit, attempt, sign).has_value();
}

std::optional<Content> UnitPacker::open(const Attempt& attempt) {
  if (std::optional<Content> cached = cache_.find(cache_name(attempt))) {
    return cached;
  }
  if (attempt.recipe.signature.empty()) {
    return std::nullopt;
  }
  const Unit unit = database_.units.get(attempt.unit);
  if (!attempt.recipe.resume_key.empty() && attempt.recipe.resume_key != unit.resume_key) {
    return std::nullopt;
  }
  const Certificates signer = database_.attempts.certificates(attempt.recipe.signer);
  Attempt again = attempt;
  return write(unit, again, [&](std::string_view) {
    return unitfile::Seal{attempt.recipe.signature, signer.certificate, signer.intermediate};
  });
}

void UnitPacker::discard(const Attempt& attempt) {
  cache_.drop(cache_name(attempt));
}

void UnitPacker::keep_final_state(const std::string& key, const std::vector<archive::Member>& files) {
  const auto state = std::ranges::find(files, unitfile::kFinalStateFile, &archive::Member::path);
  if (store_.in_bucket() && state != files.end()) {
    // A copy, or the whole upload would stay on the disk.
    ContentReader bytes(state->content);
    ContentWriter copy(store_.cache());
    copy_stream(bytes, copy);
    cache_.put(key, copy.finish());
  }
}

}  // namespace pleat::server
