// Uncompressed tar streams that hold only files and folders. Wrap the stream for compression.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/content.h"

namespace pleat::archive {

struct TarEntry {
  /// Relative, with no "." or ".." part and no final slash.
  std::string path;
  std::uint64_t size = 0;
  bool directory = false;
  bool executable = false;
};

/// A file of an archive, or for one.
struct Member {
  static Member of_file(std::string path, const std::filesystem::path& file);

  std::string path;
  Content content;
  bool executable = false;
};

/// As a Source, yields the contents of the current entry.
class TarReader : public Source {
 public:
  /// `what` names the archive in errors.
  TarReader(Source& input, std::string what);
  ~TarReader() override;

  /// Throws on a link, a special file, a path that leaves the archive's folder, a repeated file, and past the
  /// limits.
  std::optional<TarEntry> next();
  std::size_t read(std::span<char> buffer) override;
  /// The remaining files, as parts of `tar`, which holds the bytes that this reads.
  std::vector<Member> rest_in(const Content& tar);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes plain ustar with fixed times and owners, so that the same files give the same bytes.
class TarWriter {
 public:
  explicit TarWriter(Sink& output);
  ~TarWriter();

  /// Throws unless `contents` yields exactly `entry.size` bytes.
  void add(const TarEntry& entry, Source& contents);
  void add(const Member& member);
  void add_bytes(const std::string& path, std::string bytes);
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes the remaining entries, durably, under `destination`, which should be new and private. `admit`, if
/// given, sees each entry first, and can refuse it by throwing.
void extract(TarReader& reader, const std::filesystem::path& destination,
             const std::function<void(const TarEntry&)>& admit = {});
/// The same for a temporary copy: nothing is synced. Stops after the file `last`, if there is one.
void extract_unsynced(TarReader& reader, const std::filesystem::path& destination,
                      std::string_view last = {});

}  // namespace pleat::archive
