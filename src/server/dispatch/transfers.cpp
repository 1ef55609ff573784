// An upload grows in a file of the server that receives it. With a bucket, its bytes are also put there as
// parts, from which any other server fills its own file: when it stops short, and now and then if it is
// large.
#include "transfers.h"

#include <algorithm>


#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/server/dispatch/dispatch.h"

namespace pleat::server {
namespace {

constexpr const char* kUploads = "uploads";
/// The most of an upload that is sent again because its server was killed and another took over.
constexpr std::uint64_t kPartBytes = 32 << 20;

void remove_quietly(const fs::path& file) {
  std::error_code ignored;
  fs::remove(file, ignored);
}

/// With the hash, since another server may have sealed the attempt with other bytes.
std::string shelf_name(const Attempt& attempt) {
  return attempt.id + attempt.sha256;
}

/// Nothing for the first generation.
std::optional<Content> take_start_state(Site& site, const Unit& unit) {
  if (unit.start_key.empty()) {
    return std::nullopt;
  }
  const std::optional<Content> shelved = site.shelf.find(unit.start_key);
  site.shelf.drop(unit.start_key);
  return shelved ? *shelved : site.store.fetch_file(unit.start_key, unitfile::kFinalStateFile);
}

/// Nothing if the attempt has a hash already, and the unit comes out with another.
std::optional<Content> pack(Site& site, const Unit& unit, Attempt& attempt,
                            const std::function<unitfile::Seal(std::string_view)>& seal) {
  const std::shared_ptr<const RunFacts> facts = site.run_facts(unit.project, unit.run);
  site.fetch_inputs(facts->run);
  const Fetched resume =
      attempt.recipe.resume_key.empty() ? Fetched() : site.store.fetch(attempt.recipe.resume_key);
  if (!resume.path.empty()) {
    site.store.check_hashes(attempt.recipe.resume_key, resume.path,
                            [](std::string_view name) { return name.starts_with(unitfile::kResumeFolder); });
  }
  const double temperature = facts->run.temperature;
  const unitfile::UnitDescription description{
      coordinates_of(unit), attempt.issued, attempt.recipe.seed,
      unit.gen == 0 && temperature > 0 ? std::optional(temperature) : std::nullopt,
      site.project(unit.project).needs.platforms};

  const std::vector<archive::Member> files =
      unitfile::unit_files(facts->inputs, take_start_state(site, unit),
                           resume.path.empty() ? fs::path() : resume.path / unitfile::kResumeFolder);

  ContentWriter output(site.store.cache());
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
  site.shelf.put(shelf_name(attempt), packed);
  return packed;
}

std::string part_key(const UploadPart& part) {
  return fmt::format("{}/{}.{}/{}-{}", kUploads, part.attempt, part.round, part.first, part.size);
}

void discard_part(Site& site, const UploadPart& part) {
  site.store.discard(part_key(part));
  site.database.remove_upload_part(part);
}

OutputFile open_spool_file(const fs::path& path) {
  make_directories(path.parent_path());
  return OutputFile(path);
}

/// This server's copy of an upload. Nothing is synced: a power cut can only shorten or spoil it, and the hash
/// decides in the end.
class Spool {
 public:
  Spool(Site& site, const Attempt& attempt) : site_(site), attempt_(attempt), file_(open_spool_file(upload_file(site, attempt))) {}

  std::uint64_t held() const { return file_.size(); }

  /// `bytes` belong at `position`, which is within the file. Stops at `end`, and returns where it stopped.
  std::uint64_t extend(std::uint64_t position, Source& bytes, std::uint64_t end) {
    const Block block;
    while (position < end) {
      const std::size_t count =
          bytes.read(block.room().first(std::min<std::uint64_t>(Block::kBytes, end - position)));
      if (count == 0) {
        break;
      }
      file_.extend(position, {block.room().data(), count});
      position += count;
    }
    return position;
  }

  /// Takes from the bucket what other servers have received.
  void pull() {
    for (const UploadPart& part : parts()) {
      if (part.first <= held() && held() < part.first + part.size) {
        const Fetched fetched = site_.store.fetch(part_key(part));
        InputFile bytes(fetched.path);
        extend(part.first, bytes, attempt_.offer.size);
      }
    }
  }

  /// Puts in the bucket what only this server has, and returns how many bytes that then holds.
  std::uint64_t push() {
    std::uint64_t shared = 0;
    for (const UploadPart& part : parts()) {
      shared = part.first <= shared ? std::max(shared, part.first + part.size) : shared;
    }
    if (held() <= shared) {
      return shared;
    }
    const Scratch scratch = site_.store.scratch();
    InputFile rest(file_.path());
    rest.seek(shared);
    OutputFile copy(scratch / "part");
    const UploadPart part{attempt_.id, attempt_.offer.round, shared, copy_stream(rest, copy)};
    site_.store.put(part_key(part), copy.path());
    site_.database.add_upload_part(part);
    return shared + part.size;
  }

 private:
  std::vector<UploadPart> parts() const {
    std::vector<UploadPart> all = site_.database.upload_parts(attempt_.id);
    std::erase_if(all, [&](const UploadPart& part) { return part.round != attempt_.offer.round; });
    return all;
  }

  Site& site_;
  const Attempt& attempt_;
  OutputFile file_;
};

}  // namespace

bool pack_download(Site& site, const Unit& unit, const ServerKeys& keys, Attempt& attempt) {
  attempt.recipe.signer = site.register_signer(keys);
  const auto sign = [&](std::string_view digest) {
    attempt.recipe.signature = keys.work.key.sign(digest);
    return unitfile::Seal{attempt.recipe.signature, keys.work.certificate, keys.work.intermediate};
  };
  return pack(site, unit, attempt, sign).has_value();
}

std::optional<Content> open_download(Site& site, const Attempt& attempt) {
  if (std::optional<Content> shelved = site.shelf.find(shelf_name(attempt))) {
    return shelved;
  }
  if (attempt.recipe.signature.empty()) {
    return std::nullopt;
  }
  const Unit unit = site.database.unit(attempt.unit);
  if (!attempt.recipe.resume_key.empty() && attempt.recipe.resume_key != unit.resume_key) {
    return std::nullopt;
  }
  const Certificates signer = site.database.certificates(attempt.recipe.signer);
  Attempt again = attempt;
  return pack(site, unit, again, [&](std::string_view) {
    return unitfile::Seal{attempt.recipe.signature, signer.certificate, signer.intermediate};
  });
}

fs::path upload_file(const Site& site, const Attempt& attempt) {
  const int round = attempt.offer.round;
  return site.store.locate(kUploads) / (round == 0 ? attempt.id : fmt::format("{}.{}", attempt.id, round));
}

std::uint64_t open_upload(Site& site, const Attempt& attempt) {
  // The bytes may well go to another server, and leave this one with an empty file.
  if (site.store.in_bucket() && attempt.offer.size > 0 && !fs::exists(upload_file(site, attempt)) &&
      site.database.upload_parts(attempt.id).empty()) {
    return 0;
  }
  Spool spool(site, attempt);
  if (!site.store.in_bucket() || spool.held() == attempt.offer.size) {
    return spool.held();
  }
  if (const std::uint64_t shared = spool.push(); shared < attempt.offer.size) {
    return shared;
  }
  spool.pull();
  return spool.held();
}

std::optional<std::uint64_t> extend_upload(Site& site, const Attempt& attempt, std::uint64_t offset,
                                           Source& bytes) {
  const bool sharing = site.store.in_bucket();
  const std::uint64_t size = attempt.offer.size;
  if (sharing ? attempt.offer.sha256.empty() : !fs::exists(upload_file(site, attempt))) {
    return std::nullopt;
  }
  Spool spool(site, attempt);
  if (sharing && spool.held() < offset) {
    spool.pull();
  }
  if (spool.held() < offset) {
    return std::nullopt;
  }
  const auto share = [&] {
    if (sharing && spool.held() < size) {
      spool.push();
    }
  };
  for (std::uint64_t end = offset; offset == end && end < size; share()) {
    end = std::min(size, offset + kPartBytes);
    try {
      offset = spool.extend(offset, bytes, end);
    } catch (const Error&) {
      share();
      throw;
    }
  }
  return spool.held();
}

void discard_upload(Site& site, const Attempt& attempt) {
  remove_quietly(upload_file(site, attempt));
  if (site.store.in_bucket()) {
    for (const UploadPart& part : site.database.upload_parts(attempt.id)) {
      if (part.round <= attempt.offer.round) {
        discard_part(site, part);
      }
    }
  }
}

void discard_download(Site& site, const Attempt& attempt) {
  site.shelf.drop(shelf_name(attempt));
}

void shelve_final_state(Site& site, const std::string& key, const std::vector<archive::Member>& files) {
  const auto state = std::ranges::find(files, unitfile::kFinalStateFile, &archive::Member::path);
  if (site.store.in_bucket() && state != files.end()) {
    // A copy, or the whole upload would stay on the disk.
    ContentReader bytes(state->content);
    ContentWriter copy(site.store.cache());
    copy_stream(bytes, copy);
    site.shelf.put(key, copy.finish());
  }
}

void sweep(Site& site, WallTime now) {
  site.store.sweep_scratch();
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(site.store.locate(kUploads), absent)) {
    const std::string name = entry.path().filename();
    const std::string id = name.substr(0, name.find('.'));
    const io::FileLock lock = site.store.lock(id);
    const std::optional<Attempt> attempt = site.database.attempt(id);
    if (!attempt || attempt->closed || now > attempt->expires ||
        entry.path() != upload_file(site, *attempt)) {
      remove_quietly(entry.path());
    }
  }
  site.shelf.clear();
  for (const UploadPart& part : site.database.stale_upload_parts(now)) {
    discard_part(site, part);
  }
}

}  // namespace pleat::server
