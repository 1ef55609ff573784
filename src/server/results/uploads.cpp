// An upload grows in a file of the server that receives it. With a bucket, its bytes are also put there as
// parts, from which any other server fills its own file: when it stops short, and now and then if it is
// large.
#include "uploads.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "dispatch/claims.h"

namespace pleat::server {
namespace {

constexpr const char* kUploads = "uploads";
/// The most of an upload that is sent again because its server was killed and another took over.
constexpr std::uint64_t kPartBytes = 32 << 20;
/// The limit on a host's units bounds uploads up to this size well enough, so they cost no record.
constexpr std::uint64_t kMostUnreservedBytes = 1 << 20;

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

  /// `bytes` belong at `position`, which is within the file.
  void extend(std::uint64_t position, std::string_view bytes) { file_.extend(position, bytes); }

  /// Takes from the bucket what other servers have received.
  void pull() {
    for (const UploadPart& part : parts()) {
      if (part.first <= held() && held() < part.first + part.size) {
        const Fetched fetched = store_.fetch(part_key(part));
        InputFile bytes(fetched.path);
        FunctionSink sink([this, position = part.first](std::string_view block) mutable {
          extend(std::exchange(position, position + block.size()), block);
        });
        copy_stream(bytes, sink);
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

class SpoolWriter : public UploadWriter {
 public:
  SpoolWriter(UploadPartTable& parts, const PayloadStore& store, Attempt attempt, const fs::path& file,
              std::uint64_t offset)
      : attempt_(std::move(attempt)),
        spool_(parts, store, attempt_, file),
        sharing_(store.in_bucket()),
        position_(offset),
        shared_at_(offset) {
    if (sharing_ && spool_.held() < offset) {
      spool_.pull();
    }
  }

  bool leaves_gap() const { return spool_.held() < position_; }

  bool write(std::string_view bytes) override {
    const std::string_view wanted = bytes.substr(0, attempt_.offer.size - position_);
    spool_.extend(position_, wanted);
    position_ += wanted.size();
    if (position_ - shared_at_ >= kPartBytes) {
      share();
    }
    return wanted.size() == bytes.size();
  }

  std::uint64_t close() override {
    share();
    return spool_.held();
  }

 private:
  void share() {
    shared_at_ = position_;
    if (sharing_ && spool_.held() < attempt_.offer.size) {
      spool_.push();
    }
  }

  Attempt attempt_;
  Spool spool_;
  bool sharing_;
  std::uint64_t position_;
  std::uint64_t shared_at_;
};

}  // namespace

void refuse_upload(std::string_view holder, std::uint64_t limit) {
  throw Unavailable(
      fmt::format("the unfinished uploads of this {} would pass the limit of {}", holder, format_size(limit)),
      fmt::format("Wait for the others to end, or ask the lab to raise --upload-mib-per-{}", holder),
      std::chrono::seconds(30));
}

// It is recorded before it is judged, so that offers that come at once cannot each miss the others.
void Uploads::reserve(const Attempt& attempt, const Uploader& uploader) {
  const std::uint64_t size = attempt.offer.size;
  if (size <= kMostUnreservedBytes || reservations_.has(attempt.id, size)) {
    return;
  }
  reservations_.add({attempt.id, attempt.client_id, uploader.address, size});
  const auto require_within = [&](const char* holder, std::uint64_t bytes, std::uint64_t limit) {
    if (limit > 0 && bytes > limit) {
      reservations_.remove(attempt.id);
      refuse_upload(holder, limit);
    }
  };
  require_within("host", reservations_.bytes_of_host(attempt.client_id), uploader.bytes_per_host);
  require_within("address", reservations_.bytes_of_address(uploader.address), uploader.bytes_per_address);
}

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

std::unique_ptr<UploadWriter> Uploads::extend(const Attempt& attempt, std::uint64_t offset) {
  const Offer& offer = attempt.offer;
  const bool offered = store_.in_bucket() ? !offer.sha256.empty() : fs::exists(file(attempt));
  if (!offered || offset > offer.size ||
      (offer.size > kMostUnreservedBytes && !reservations_.has(attempt.id, offer.size))) {
    return nullptr;
  }
  auto writer = std::make_unique<SpoolWriter>(parts_, store_, attempt, file(attempt), offset);
  return writer->leaves_gap() ? nullptr : std::move(writer);
}

void Uploads::discard(const Attempt& attempt) {
  remove_quietly(file(attempt));
  if (attempt.offer.size > kMostUnreservedBytes) {
    reservations_.remove(attempt.id);
  }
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
  reservations_.remove_stale(now);
  for (const UploadPart& part : parts_.stale(now)) {
    discard_part(part);
  }
}

}  // namespace pleat::server
