// Each stored folder lists the hashes of its files, in the form that `sha256sum -c` reads.
#pragma once

#include <string>
#include <vector>

#include "pleat/server/storage/payload_store.h"

namespace pleat::server {

inline constexpr const char* kChecksumsFile = "pleat.sha256";

/// The text of that file. It names the key, so that one payload cannot pass for another.
std::string checksums_of(const std::string& key, const std::vector<archive::Member>& files);

/// Throws Damaged, naming `where`, unless the wanted ones of the files that `checksums` lists are as listed.
/// `open` gives nothing for a file that is not there.
void require_checksums(const std::string& checksums, const std::string& key, const std::string& where,
                       const FileFilter& wanted,
                       const std::function<std::optional<Content>(const std::string&)>& open);

/// For a folder that was stored without hashes: throws Damaged unless what has a form of its own, which is
/// the compressed files and the XTC file, can be read to its end.
void require_readable(const fs::path& folder, const std::string& where);

[[noreturn]] void throw_damaged(const std::string& where, std::string_view cause);

}  // namespace pleat::server
