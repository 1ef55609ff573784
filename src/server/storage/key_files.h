// The files that hold a lab's keys. Their names are relative to the server's folder, or the offline keys'.
#pragma once

#include <map>

#include "pleat/base/files.h"
#include "pleat/contracts/protocol/statements.h"
#include "pleat/system/io/file_lock.h"

namespace pleat::server {

inline constexpr const char* kRootFile = "root.pem";
inline constexpr const char* kRootKeyFile = "keys/root.key";
/// A key and its certificate.
inline constexpr const char* kCoreKeyFile = "keys/core.pem";
/// The assignment server's key and certificate, then the work server's, then any statement of keys: one file,
/// so that they change together.
inline constexpr const char* kServersFile = "keys/servers.pem";
/// The last statement that was signed in this folder, so that losing the file above does not undo it.
inline constexpr const char* kStatementFile = "keys/statement.json";
/// Holds restored_mark() of a root that came from a backup.
inline constexpr const char* kRestoredFile = "keys/restored.conf";
/// The kServersFile that a backup had. Nothing that leaves the server is signed with it but units that it had
/// signed before.
inline constexpr const char* kRestoredServersFile = "keys/restored-servers.pem";

/// For clients whose clocks are slow.
inline constexpr std::chrono::days kBackdating{7};

/// The keys and certificates, of which there must be `count`.
std::vector<std::string> pem_blocks(std::string_view text, std::size_t count, const fs::path& file);
std::string statement_block(const protocol::KeyStatement& statement);
std::string restored_mark(const crypto::Certificate& root);

crypto::Certificate read_root_file(const fs::path& site);
std::string read_offline_key(const fs::path& file);
/// The later of those in the two files. One in kServersFile that cannot be used is passed over.
std::optional<protocol::KeyStatement> latest_statement(const fs::path& site);

/// Keeps other changes out, and completes one that was cut short.
io::FileLock begin_key_change(const fs::path& site);
/// Replaces the files, by name. If it is cut short, either none has changed or begin_key_change() does the
/// rest.
void change_key_files(const fs::path& site, const std::map<std::string, std::string>& texts);

}  // namespace pleat::server
