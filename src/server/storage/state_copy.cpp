#include "state_copy.h"

#include "checksums.h"

namespace pleat::server {
namespace {

constexpr std::chrono::seconds kCopyReportPeriod{2};

class PayloadCopier {
 public:
  PayloadCopier(const PayloadStore& from, const PayloadStore& to, Flaws flaws, const Report& report)
      : from_(from), to_(to), flaws_(flaws), report_(report) {}

  /// Whether the target now has it whole.
  bool copy(const std::string& key, Payload kind) {
    if (mono_now() >= next_report_) {
      summarize();
    }
    const bool there = to_.has(key);
    if (there && is_whole_at_target(key)) {
      ++present_;
      return true;
    }
    const std::optional<std::string> flaw = transfer(key, !there && kind == Payload::kLasting);
    if (!flaw) {
      ++copied_;
    } else if (kind == Payload::kLasting && flaws_ == Flaws::kRefuse) {
      throw Error("{}", *flaw);
    } else if (kind == Payload::kLasting) {
      report_(*flaw);
      ++flawed_;
    }
    return !flaw;
  }

  void summarize() {
    report_(fmt::format("Payloads: {} copied, {} already there", copied_, present_));
    next_report_ = mono_now() + kCopyReportPeriod;
  }

  std::int64_t flawed() const { return flawed_; }

 private:
  bool is_whole_at_target(const std::string& key) {
    try {
      const Fetched copy = to_.fetch(key);
      if (!to_.check_hashes(key, copy.path)) {
        require_readable(copy.path, to_.where(key));
        // That was slow, and need not be done again.
        write_file_atomically(copy.path / kChecksumsFile, checksums_of(key, files_in(copy.path)));
      }
      return true;
    } catch (const Damaged&) {
      report_(fmt::format("The earlier copy in {} is damaged", to_.where(key)));
      return false;
    }
  }

  /// Returns what is wrong with the source, if anything. Even a damaged one is better than none.
  std::optional<std::string> transfer(const std::string& key, bool even_if_damaged) {
    std::string missing = fmt::format("{} is missing. Put it back from a backup", from_.where(key));
    const Scratch scratch = to_.scratch();
    const fs::path copy = scratch / "copy";
    try {
      copy_writable(from_.fetch(key).path, copy);
      // A folder that was being removed may have been copied in part.
      if (!from_.has(key)) {
        return missing;
      }
      from_.require_whole(key, copy);
    } catch (const Damaged& damage) {
      if (even_if_damaged && flaws_ == Flaws::kReport && fs::exists(copy)) {
        to_.put_as_it_is(key, copy);
      }
      return damage.what();
    } catch (const std::exception&) {
      if (from_.has(key)) {
        throw;
      }
      return missing;
    }
    to_.put(key, copy);
    return std::nullopt;
  }

  const PayloadStore& from_;
  const PayloadStore& to_;
  Flaws flaws_;
  const Report& report_;
  std::int64_t copied_ = 0;
  std::int64_t present_ = 0;
  std::int64_t flawed_ = 0;
  MonoTime next_report_ = mono_now() + kCopyReportPeriod;
};

}  // namespace

void copy_writable(const fs::path& from, const fs::path& to) {
  if (!fs::is_directory(from)) {
    fs::copy_file(from, to);
    fs::permissions(to, fs::perms::owner_write, fs::perm_options::add);
    return;
  }
  fs::create_directory(to);
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    copy_writable(entry.path(), to / entry.path().filename());
  }
}

std::int64_t copy_state(Database& database, const PayloadStore& store, const Destination& to, Flaws flaws,
                        const Report& report) {
  to.store.prepare();
  PayloadCopier copier(store, to.store, flaws, report);
  database.copy_to(to.location, to.store_url,
                   [&](const std::string& key, Payload kind) { return copier.copy(key, kind); });
  copier.summarize();
  return copier.flawed();
}

}  // namespace pleat::server
