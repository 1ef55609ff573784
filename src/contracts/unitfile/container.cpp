#include "container.h"

#include "pleat/base/big_endian.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/launch.h"

namespace pleat::unitfile {
namespace {

constexpr std::uint64_t kTarBlock = 512;
constexpr std::uint32_t kHeaderVersion = 1;

// The header's fields are big-endian 32-bit numbers, where Folding@home's own units have them.
constexpr std::size_t kVersionAt = 0x00;
constexpr std::size_t kCoreTypeAt = 0x04;
constexpr std::size_t kCloneAt = 0x34;
constexpr std::size_t kGenAt = 0x38;
constexpr std::size_t kRunAt = 0x3c;
constexpr std::size_t kSizeAt = 0x64;
constexpr std::size_t kProjectAt = 0x98;

std::uint64_t size_in_tar(std::uint64_t bytes) {
  return kTarBlock + (bytes + kTarBlock - 1) / kTarBlock * kTarBlock;
}

}  // namespace

void write_container(Sink& output, const Coordinates& coordinates,
                     const std::vector<archive::Member>& members) {
  std::uint64_t size = 2 * kTarBlock;
  for (const archive::Member& member : members) {
    size += size_in_tar(member.content.size());
  }
  if (kHeaderBytes + size > limits::kPayloadBytes) {
    throw Error("the files take {}, more than the limit of {} for a unit or a result", format_size(size),
                format_size(limits::kPayloadBytes));
  }

  std::string header(kHeaderBytes, '\0');
  write_big_endian(header, kVersionAt, kHeaderVersion);
  write_big_endian(header, kCoreTypeAt, coreapi::kOpenMmCoreType);
  write_big_endian(header, kProjectAt, coordinates.project);
  write_big_endian(header, kRunAt, coordinates.run);
  write_big_endian(header, kCloneAt, coordinates.clone);
  write_big_endian(header, kGenAt, coordinates.gen);
  write_big_endian(header, kSizeAt, static_cast<std::uint32_t>(size));
  output.write(header);

  archive::TarWriter tar(output);
  for (const archive::Member& member : members) {
    tar.add(member);
  }
  tar.finish();
}

Coordinates read_header(Source& input, std::string_view what) {
  std::string header(kHeaderBytes, '\0');
  if (read_fully(input, header) != kHeaderBytes) {
    throw Error("{} is cut short: it ends inside its header", what);
  }
  if (read_big_endian(header, kCoreTypeAt) != coreapi::kOpenMmCoreType) {
    throw Error("{} is damaged or is meant for another core: its header names core type {:#x}", what,
                read_big_endian(header, kCoreTypeAt));
  }
  if (read_big_endian(header, kVersionAt) != kHeaderVersion) {
    throw Error("{} has header version {}, which this version of Pleat cannot read; upgrade Pleat", what,
                read_big_endian(header, kVersionAt));
  }
  return {read_big_endian(header, kProjectAt), read_big_endian(header, kRunAt),
          read_big_endian(header, kCloneAt), read_big_endian(header, kGenAt)};
}

std::string read_text_member(archive::TarReader& reader, std::string_view name, std::string_view what) {
  const std::optional<archive::TarEntry> entry = reader.next();
  if (!entry || entry->path != name) {
    throw Error("{} is malformed: {} is not where it belongs", what, name);
  }
  return read_all(reader, limits::kMessageBytes, name);
}

}  // namespace pleat::unitfile
