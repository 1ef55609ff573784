#include "pleat/base/archive/tar.h"

#include <algorithm>
#include <exception>
#include <map>
#include <set>

#include <archive.h>
#include <archive_entry.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat::archive {
namespace {

constexpr std::size_t kMaxPathBytes = 255;

/// Carries an exception from one of our callbacks across libarchive's C frames.
class Handle {
 public:
  Handle(::archive* handle, std::string what) : what_(std::move(what)), handle_(handle, archive_free) {}

  ::archive* get() const { return handle_.get(); }
  const std::string& what() const { return what_; }

  template <typename Call>
  la_ssize_t shield(Call call) {
    try {
      return static_cast<la_ssize_t>(call());
    } catch (...) {
      failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  la_ssize_t check(la_ssize_t result) const {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    if (result < 0) {
      const char* reason = archive_error_string(get());
      throw Error("{} is not a sound tar archive: {}", what_,
                  printable(reason != nullptr ? reason : "cut short"));
    }
    return result;
  }

 private:
  std::string what_;
  std::exception_ptr failure_;
  std::unique_ptr<::archive, int (*)(::archive*)> handle_;
};

std::string confined_path(const char* raw, const std::string& what) {
  const std::string_view name = raw != nullptr ? raw : "";
  std::vector<std::string> parts = split(name, "/");
  std::erase(parts, ".");
  // By this system's rules, since Windows also has drives and backslashes.
  if (const fs::path path(name); path.has_root_path() || std::count(path.begin(), path.end(), "..") > 0) {
    throw Error("{} holds '{}', a path that escapes its folder", what, printable(name, 200));
  }
  if (name.size() > kMaxPathBytes) {
    throw Error("{} holds a path longer than the limit of {} bytes", what, kMaxPathBytes);
  }
  return join(parts, "/");
}

}  // namespace

Member Member::of_file(std::string path, const fs::path& file) {
  InputFile input(file);
  const bool executable = input.is_executable();
  return {std::move(path), Content(std::move(input)), executable};
}

struct TarReader::State {
  Source& input;
  Handle handle;
  Block block{};
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
  /// Whether each path so far, parents included, is a folder.
  std::map<std::string, bool> seen;

  void claim(const std::string& path, bool directory) {
    const auto [earlier, fresh] = seen.emplace(path, directory);
    if (!fresh && !(directory && earlier->second)) {
      throw Error("{} holds '{}' twice", handle.what(), printable(path));
    }
    if (const std::size_t slash = path.rfind('/'); fresh && slash != std::string::npos) {
      claim(path.substr(0, slash), true);
    }
  }

  TarEntry admit(archive_entry* header) {
    const std::string& what = handle.what();
    const TarEntry entry{.path = confined_path(archive_entry_pathname(header), what),
                         .size = static_cast<std::uint64_t>(archive_entry_size(header)),
                         .directory = archive_entry_filetype(header) == AE_IFDIR,
                         .executable = (archive_entry_perm(header) & 0100) != 0};
    const bool plain = archive_entry_filetype(header) == AE_IFREG && !entry.path.empty() &&
                       archive_entry_sparse_count(header) == 0;
    if ((!plain && !entry.directory) || archive_entry_hardlink(header) != nullptr) {
      throw Error("{} holds '{}', a link or special file; only files and folders are allowed", what,
                  printable(entry.path));
    }
    claim(entry.path, entry.directory);
    if (std::max<std::uint64_t>(++entries, seen.size()) > limits::kArchiveEntries) {
      throw Error("{} holds more than the limit of {} entries", what, limits::kArchiveEntries);
    }
    if (entry.size > limits::kUnpackedBytes - bytes) {
      throw Error("{} expands to more than the limit of {}", what, format_size(limits::kUnpackedBytes));
    }
    bytes += entry.size;
    return entry;
  }
};

TarReader::TarReader(Source& input, std::string what)
    : state_(new State{input, Handle(archive_read_new(), std::move(what))}) {
  const auto read_block = [](::archive*, void* data, const void** block) {
    auto& state = *static_cast<State*>(data);
    *block = state.block.room().data();
    return state.handle.shield([&] { return state.input.read(state.block.room()); });
  };
  Handle& handle = state_->handle;
  handle.check(archive_read_support_format_tar(handle.get()));
  handle.check(archive_read_open(handle.get(), state_.get(), nullptr, read_block, nullptr));
}

TarReader::~TarReader() = default;

std::optional<TarEntry> TarReader::next() {
  archive_entry* header = nullptr;
  while (state_->handle.check(archive_read_next_header(state_->handle.get(), &header)) != ARCHIVE_EOF) {
    // Some archives list "./" itself.
    if (TarEntry entry = state_->admit(header); !entry.path.empty()) {
      return entry;
    }
  }
  return std::nullopt;
}

std::size_t TarReader::read(std::span<char> buffer) {
  return state_->handle.check(archive_read_data(state_->handle.get(), buffer.data(), buffer.size()));
}

std::vector<Member> TarReader::rest_in(const Content& tar) {
  std::vector<Member> members;
  while (std::optional<TarEntry> entry = next()) {
    const auto offset = static_cast<std::uint64_t>(archive_filter_bytes(state_->handle.get(), 0));
    // This is what notices that the archive ends inside the file.
    state_->handle.check(archive_read_data_skip(state_->handle.get()));
    if (!entry->directory) {
      members.push_back({std::move(entry->path), tar.part(offset, entry->size), entry->executable});
    }
  }
  return members;
}

struct TarWriter::State {
  /// Null once the archive is abandoned, so that libarchive's clean-up writes nothing.
  Sink* output;
  Handle handle;
};

TarWriter::TarWriter(Sink& output)
    : state_(new State{&output, Handle(archive_write_new(), "the new archive")}) {
  const auto write_block = [](::archive*, void* data, const void* block, std::size_t size) {
    auto& state = *static_cast<State*>(data);
    return state.handle.shield([&] {
      if (state.output != nullptr) {
        state.output->write({static_cast<const char*>(block), size});
      }
      return size;
    });
  };
  Handle& handle = state_->handle;
  handle.check(archive_write_set_format_ustar(handle.get()));
  handle.check(archive_write_set_bytes_per_block(handle.get(), 0));
  handle.check(archive_write_open(handle.get(), state_.get(), nullptr, write_block, nullptr));
}

TarWriter::~TarWriter() {
  state_->output = nullptr;
}

void TarWriter::add(const TarEntry& entry, Source& contents) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                        archive_entry_free);
  archive_entry_set_pathname(header.get(), entry.path.c_str());
  archive_entry_set_filetype(header.get(), entry.directory ? AE_IFDIR : AE_IFREG);
  archive_entry_set_perm(header.get(), entry.directory || entry.executable ? 0755 : 0644);
  archive_entry_set_size(header.get(), static_cast<la_int64_t>(entry.size));
  Handle& handle = state_->handle;
  handle.check(archive_write_header(handle.get(), header.get()));
  FunctionSink sink([&](std::string_view bytes) {
    handle.check(archive_write_data(handle.get(), bytes.data(), bytes.size()));
  });
  if (copy_stream(contents, sink) != entry.size) {
    throw Error("{} changed its size while it was being packed", entry.path);
  }
}

void TarWriter::add(const Member& member) {
  ContentReader contents(member.content);
  add({.path = member.path, .size = member.content.size(), .executable = member.executable}, contents);
}

void TarWriter::add_bytes(const std::string& path, std::string bytes) {
  add({path, Content(std::move(bytes))});
}

void TarWriter::finish() {
  state_->handle.check(archive_write_close(state_->handle.get()));
}

void extract(TarReader& reader, const fs::path& destination,
             const std::function<void(const TarEntry&)>& admit) {
  std::set<fs::path> filled;
  while (const std::optional<TarEntry> entry = reader.next()) {
    if (admit) {
      admit(*entry);
    }
    const fs::path target = destination / entry->path;
    make_directories(entry->directory ? target : target.parent_path());
    if (!entry->directory) {
      remove_tree(target);
      OutputFile file(target, entry->executable ? 0755 : 0644);
      copy_stream(reader, file);
      file.sync();
      filled.insert(target.parent_path());
    }
  }
  for (const fs::path& folder : filled) {
    sync_directory(folder);
  }
}

void extract_unsynced(TarReader& reader, const fs::path& destination, std::string_view last) {
  const auto make_folder = [](const fs::path& path) {
    std::error_code error;
    if (fs::create_directories(path, error); error) {
      throw SystemError(error.value(), "cannot make the folder " + path.string());
    }
  };
  make_folder(destination);
  while (const std::optional<TarEntry> entry = reader.next()) {
    const fs::path target = destination / entry->path;
    make_folder(entry->directory ? target : target.parent_path());
    if (!entry->directory) {
      OutputFile file(target, entry->executable ? 0755 : 0644);
      copy_stream(reader, file);
    }
    if (entry->path == last) {
      return;
    }
  }
}

}  // namespace pleat::archive
