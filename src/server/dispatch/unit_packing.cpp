#include "unit_packing.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/contracts/unitfile/state.h"

#include "attempts.h"
#include "formats/state_forms.h"
#include "trust/spot_check.h"

namespace pleat::server {
namespace {

constexpr std::uint64_t kMostKeptBytes = std::uint64_t{2} << 30;
constexpr std::size_t kMostKeptUnits = 256;
/// A smaller state costs little in either form, and any tool reads XML.
constexpr std::int64_t kLeastBinaryAtoms = 1000;

/// With the hash, since another server may have sealed the attempt with other bytes.
std::string cache_name(const Attempt& attempt) {
  return attempt.id + attempt.sha256;
}

Certificates signer_record(const std::string& certificate, const std::string& intermediate) {
  return {to_hex(crypto::sha256(certificate + intermediate).substr(0, 8)), certificate, intermediate};
}

/// The result of the generation before, in a form that the core reads. Nothing for the run's own state.
std::optional<archive::Member> first_state(const PayloadStore& store, const Unit& unit,
                                           const Recipe& recipe) {
  if (unit.start_key.empty()) {
    return std::nullopt;
  }
  const archive::Member state = store.fetch_final_state(unit.start_key);
  if (unitfile::is_binary_state(state.path) && recipe.has(coreapi::kBinaryStateFeature)) {
    return archive::Member{unitfile::kBinaryStateFile, state.content};
  }
  return archive::Member{"state.xml.bz2", final_state_as_xml(state, store.cache()).content};
}

}  // namespace

void UnitPacker::keep(const Attempt& attempt, const Content& packed) {
  const std::lock_guard lock(mutex_);
  std::uint64_t bytes = packed.size();
  for (const auto& [name, content] : packed_) {
    bytes += content.size();
  }
  for (; !packed_.empty() && (bytes > kMostKeptBytes || packed_.size() >= kMostKeptUnits);
       packed_.pop_front()) {
    bytes -= packed_.front().second.size();
  }
  packed_.emplace_back(cache_name(attempt), packed);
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
  const Recipe& recipe = attempt.recipe;
  const double temperature = recipe.is_check || unit.gen > 0 ? 0 : facts->run.temperature;
  const unitfile::UnitDescription description{
      .coordinates = coordinates_of(unit),
      .issued = attempt.issued,
      .seed = recipe.seed,
      .velocity_temperature = temperature > 0 ? std::optional(temperature) : std::nullopt,
      .platforms = database_.catalog.required_project(unit.project).needs.platforms,
      .binary_state = recipe.has(coreapi::kBinaryStateFeature) && facts->run.atoms >= kLeastBinaryAtoms};
  const std::vector<archive::Member> files =
      recipe.is_check
          ? spot_check_files(store_, *facts, unit, recipe)
          : unitfile::unit_files(facts->inputs, first_state(store_, unit, recipe),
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
  keep(attempt, packed);
  return packed;
}

bool UnitPacker::pack(const Unit& unit, const protocol::Signer& work, Attempt& attempt) {
  const Certificates signer = signer_record(work.certificate, work.intermediate);
  attempt.recipe.signer = signer.id;
  database_.attempts.add_certificates(signer);
  const auto sign = [&](std::string_view digest) {
    attempt.recipe.signature = work.key.sign(digest);
    return unitfile::Seal{attempt.recipe.signature, work.certificate, work.intermediate};
  };
  return write(unit, attempt, sign).has_value();
}

bool UnitPacker::pack_with(const Unit& unit, const unitfile::Seal& seal, Attempt& attempt) {
  if (!write(unit, attempt, [&](std::string_view) { return seal; })) {
    return false;
  }
  const Certificates signer = signer_record(seal.certificate, seal.intermediate);
  attempt.recipe.signer = signer.id;
  attempt.recipe.signature = seal.signature;
  database_.attempts.add_certificates(signer);
  return true;
}

std::optional<Content> UnitPacker::open(const Attempt& attempt) {
  std::unique_lock lock(mutex_);
  for (const auto& [name, content] : packed_) {
    if (name == cache_name(attempt)) {
      return content;
    }
  }
  lock.unlock();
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
  const std::lock_guard lock(mutex_);
  std::erase_if(packed_, [&](const auto& entry) { return entry.first == cache_name(attempt); });
}

void UnitPacker::discard_all() {
  const std::lock_guard lock(mutex_);
  packed_.clear();
}

}  // namespace pleat::server
