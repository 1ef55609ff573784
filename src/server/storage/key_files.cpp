#include "key_files.h"

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"

namespace pleat::server {
namespace {

constexpr std::string_view kStatementBegin = "-----BEGIN PLEAT KEY STATEMENT-----";
constexpr const char* kNextKeysFolder = "keys/next";
constexpr std::size_t kPemColumns = 64;

std::optional<protocol::KeyStatement> statement_in_servers_file(const fs::path& site,
                                                                const crypto::Certificate& root) {
  try {
    const std::string text = read_file(site / kServersFile);
    const std::size_t begin = text.find(kStatementBegin);
    if (begin == std::string::npos) {
      return std::nullopt;
    }
    const std::string rest = text.substr(begin + kStatementBegin.size());
    return protocol::read_key_statement(from_base64(rest.substr(0, rest.find("-----"))).value_or(""), root);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void finish_key_change(const fs::path& site) {
  const fs::path next = site / kNextKeysFolder;
  // A running server goes by the first, which also leads it from the former root.pem to the new root.
  for (const fs::path name : {kServersFile, kStatementFile, kCoreKeyFile, kRootKeyFile, kRootFile}) {
    if (fs::exists(next / name.filename())) {
      rename_durably(next / name.filename(), site / name);
    }
  }
  remove_tree(next);
}

}  // namespace

std::vector<std::string> pem_blocks(std::string_view text, std::size_t count, const fs::path& file) {
  constexpr std::string_view kBegin = "-----BEGIN ";
  text = text.substr(0, text.find(kStatementBegin));
  std::vector<std::string> blocks;
  for (std::size_t start = text.find(kBegin); start != std::string_view::npos;) {
    const std::size_t next = text.find(kBegin, start + 1);
    blocks.emplace_back(text.substr(start, next - start));
    start = next;
  }
  if (blocks.size() != count) {
    throw Error("{} is damaged: it holds {} keys and certificates instead of {}", file.string(),
                blocks.size(), count);
  }
  return blocks;
}

std::string statement_block(const protocol::KeyStatement& statement) {
  const std::string letters = to_base64(statement.text);
  std::string block = fmt::format("{}\n", kStatementBegin);
  for (std::size_t at = 0; at < letters.size(); at += kPemColumns) {
    block += letters.substr(at, kPemColumns) + '\n';
  }
  return block + "-----END PLEAT KEY STATEMENT-----\n";
}

std::string restored_mark(const crypto::Certificate& root) {
  return fmt::format("format = 1\nroot = {}\n", root.fingerprint());
}

crypto::Certificate read_root_file(const fs::path& site) {
  return crypto::Certificate::from_pem(read_file(site / kRootFile), (site / kRootFile).string());
}

std::string read_offline_key(const fs::path& file) {
  if (!fs::exists(file)) {
    throw Error(
        "{} is needed to sign this. Put it back, or sign in the folder of the offline keys with "
        "pleat-server sign-core, renew, revoke-key or new-root",
        file.string());
  }
  return read_file(file);
}

std::optional<protocol::KeyStatement> latest_statement(const fs::path& site) {
  const crypto::Certificate root = read_root_file(site);
  std::optional<protocol::KeyStatement> served = statement_in_servers_file(site, root);
  const fs::path file = site / kStatementFile;
  try {
    if (fs::exists(file)) {
      protocol::KeyStatement recorded = protocol::read_key_statement(read_file(file), root);
      return served && served->supersedes(recorded) ? served : recorded;
    }
  } catch (const Error& error) {
    if (!served) {
      throw Error("{} is damaged: {}. Put it back from a backup", file.string(), error.what());
    }
  }
  return served;
}

io::FileLock begin_key_change(const fs::path& site) {
  io::FileLock lock = io::FileLock::on_folder(site / "keys");
  finish_key_change(site);
  return lock;
}

void change_key_files(const fs::path& site, const std::map<std::string, std::string>& texts) {
  const fs::path draft = (site / kNextKeysFolder) += ".tmp";
  remove_tree(draft);
  make_directories(draft);
  for (const auto& [name, text] : texts) {
    write_file_atomically(draft / fs::path(name).filename(), text, name == kRootFile ? 0644 : 0600);
  }
  rename_durably(draft, site / kNextKeysFolder);
  finish_key_change(site);
}

}  // namespace pleat::server
