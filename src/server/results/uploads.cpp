// An upload grows in a file of the server that receives it. With a bucket, its bytes are also put there as
// parts, from which any other server fills its own file: when it stops short, and now and then if it is
// large.
#include "uploads.h"

#include <algorithm>

#include "pleat/base/error.h"

namespace pleat::server {
namespace {

constexpr const char* kUploads = "uploads";
/// The most of an upload that is sent again because its server was killed and another took over.
constexpr std::uint64_t kPartBytes = 32 << 20;

void remove_quietly(const fs::path& file) {
  std::error_code ignored;
  fs::remove(file, ignored);
}

std::string part_key(const UploadPart& part) {
  return fmt::format("{}/{}.{}/{}-{}", kUploads, part.attempt, part.round, part.first, part.size);
}

OutputFile open_spool_file(const fs::path& path) {
  make_directories(path.parent_path());
  return OutputFile(path);
}

/// This server's copy of an upload. Nothing is synced: a power cut can only shorten or spoil it, and the hash
/// decides in the end.
class Spool {
 public:
  Spool(UploadPartTable& parts, const PayloadStore& store, const Attempt& attempt, const fs::path& file)
      : parts_(parts), store_(store), attempt_(attempt), file_(open_spool_file(file)) {}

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
        const Fetched fetched = store_.fetch(part_key(part));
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
    const Scratch scratch = store_.scratch();
    InputFile rest(file_.path());
    rest.seek(shared);
    OutputFile copy(scratch / "part");
    const UploadPart part{attempt_.id, attempt_.offer.round, shared, copy_stream(rest, copy)};
    store_.put(part_key(part), copy.path());
    parts_.add(part);
    return shared + part.size;
  }

 private:
  std::vector<UploadPart> parts() const {
    std::vector<UploadPart> all = parts_.of(attempt_.id);
    std::erase_if(all, [&](const UploadPart& part) { return part.round != attempt_.offer.round; });
    return all;
  }

  UploadPartTable& parts_;
  const PayloadStore& store_;
  const Attempt& attempt_;
  OutputFile file_;
};

}  // namespace

void Uploads::discard_part(const UploadPart& part) {
  store_.discard(part_key(part));
  parts_.remove(part);
}

fs::path Uploads::file(const Attempt& attempt) {
  const int round = attempt.offer.round;
  return store_.locate(kUploads) / (round == 0 ? attempt.id : fmt::format("{}.{}", attempt.id, round));
}

std::uint64_t Uploads::open(const Attempt& attempt) {
  // The bytes may well go to another server, and leave this one with an empty file.
  if (store_.in_bucket() && attempt.offer.size > 0 && !fs::exists(file(attempt)) &&
      parts_.of(attempt.id).empty()) {
    return 0;
  }
  Spool spool(parts_, store_, attempt, file(attempt));
  if (!store_.in_bucket() || spool.held() == attempt.offer.size) {
    return spool.held();
  }
  if (const std::uint64_t shared = spool.push(); shared < attempt.offer.size) {
    return shared;
  }
  spool.pull();
  return spool.held();
}

std::optional<std::uint64_t> Uploads::extend(const Attempt& attempt, std::uint64_t offset, Source& bytes) {
  const bool sharing = store_.in_bucket();
  const std::uint64_t size = attempt.offer.size;
  if (sharing ? attempt.offer.sha256.empty() : !fs::exists(file(attempt))) {
    return std::nullopt;
  }
  Spool spool(parts_, store_, attempt, file(attempt));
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

void Uploads::discard(const Attempt& attempt) {
  remove_quietly(file(attempt));
  if (store_.in_bucket()) {
    for (const UploadPart& part : parts_.of(attempt.id)) {
      if (part.round <= attempt.offer.round) {
        discard_part(part);
      }
    }
  }
}

void Uploads::sweep(WallTime now) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(store_.locate(kUploads), absent)) {
    const std::string name = entry.path().filename();
    const std::string id = name.substr(0, name.find('.'));
    const io::FileLock lock = store_.lock(id);
    const std::optional<Attempt> attempt = attempts_.find(id);
    if (!attempt || attempt->closed || now > attempt->expires || entry.path() != file(*attempt)) {
      remove_quietly(entry.path());
    }
  }
  for (const UploadPart& part : parts_.stale(now)) {
    discard_part(part);
  }
}

}  // namespace pleat::server
