// What units and results share: the header, then a tar whose first members are small texts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/archive/tar.h"
#include "pleat/contracts/unitfile/result.h"

namespace pleat::unitfile {

inline constexpr std::size_t kHeaderBytes = 512;

void write_container(Sink& output, const Coordinates& coordinates,
                     const std::vector<archive::Member>& members);

/// Consumes the header, checks its version and core type, and returns the coordinates that it claims.
Coordinates read_header(Source& input, std::string_view what);

/// Throws unless the next member has that name.
std::string read_text_member(archive::TarReader& reader, std::string_view name, std::string_view what);

}  // namespace pleat::unitfile
