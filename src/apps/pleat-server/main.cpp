// pleat-server: a lab's assignment and work server, and the researcher's tools.
#include <array>
#include <cstdio>

#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/host/gpus/probe.h"
#include "pleat/server/api/address.h"
#include "pleat/server/cores/cores.h"
#include "pleat/server/storage/backup.h"

#include "commands.h"
#include "serve.h"

namespace pleat::server {

void print_line(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

Place::Place(CommandLine& line) {
  line.option("--database", [this](const std::string& url) {
    if (!url.empty() && !is_postgres_url(url)) {
      throw UsageError("--database must begin with postgresql://. Leave it out for SQLite");
    }
    backends.database = url;
  });
  line.option("--store", [this](const std::string& url) {
    if (!url.empty() && !url.starts_with("s3://")) {
      throw UsageError("--store must begin with s3://. Leave it out for the server's folder");
    }
    backends.store = url;
  });
  line.word("DIR", folder);
}

const fs::path& Place::local_folder() const {
  if (is_url()) {
    throw UsageError("this command needs the server's folder, and not a URL. Run it on the server");
  }
  return folder;
}

Site open_site(CommandLine& line) {
  Place place(line);
  line.parse();
  return place.open();
}

namespace {

struct AddressOptions {
  AddressOptions(CommandLine& line, Need need) {
    line.option(
        "--url", [this](const std::string& text) { url = parse_url(text).origin(); }, need);
    line.option("--collection-servers", [this](const std::string& list) {
      for (std::string& text : collectors.emplace(split(list))) {
        text = parse_url(text).origin();
      }
    });
  }

  Addresses over(const Addresses& old) const {
    return {url.value_or(old.url), collectors.value_or(old.collection_urls)};
  }

  std::optional<std::string> url;
  std::optional<std::vector<std::string>> collectors;
};

struct KeyOptions {
  explicit KeyOptions(CommandLine& line) {
    line.number("--key-bits", bits, 2048, 8192);
    line.number("--days", days, 1, 36500);
  }

  KeyTerms over(const KeyTerms& usual) const {
    return {static_cast<int>(bits.value_or(usual.bits)),
            std::chrono::days(days.value_or(usual.lifetime.count()))};
  }

  std::optional<std::int64_t> bits;
  std::optional<std::int64_t> days;
};

void init(CommandLine& line) {
  AddressOptions given(line, Need::kRequired);
  KeyOptions keys(line);
  fs::path offline;
  line.text("--offline-keys", offline);
  Place place(line);
  line.parse();
  const fs::path& folder = place.local_folder();
  const Addresses addresses = given.over({});
  if (!offline.empty() && lies_within(offline, folder)) {
    throw UsageError(
        "--offline-keys {} would leave the keys in the server's folder. Choose a folder outside {}",
        offline.string(), folder.string());
  }
  Site::create(folder, addresses, place.backends, keys.over({}), offline, wall_now());
  fmt::print(
      "Made a server for {1} in {0}\n"
      "Root certificate: {2}\n"
      "Fingerprint (SHA-256): {3}\n"
      "Back up the folder {4} and keep it secret.\n\n"
      "Next:\n"
      "{5}"
      "  pleat-server publish-core {0} {6}\n"
      "  pleat-server add-project {0} INPUTS --id 1\n"
      "  pleat-server serve {0}\n"
      "Volunteers then run:\n"
      "  pleatctl join {1} --fingerprint {3}\n"
      "or, with a copy of root.pem:\n"
      "  pleatd --assignment-servers={1} --trust-root=root.pem\n",
      folder.string(), addresses.url, (folder / "root.pem").string(),
      Keyring(folder).root().certificate().fingerprint(),
      ((offline.empty() ? folder : offline) / "keys").string(),
      offline.empty() ? ""
                      : fmt::format("  pleat-server sign-core {} ARCHIVE --out signed\n", offline.string()),
      offline.empty() ? "ARCHIVE" : "signed/ARCHIVE");
}

/// For what needs keys and no database, so that it works in the folder of the offline keys too.
fs::path folder_with_keys(const Place& place) {
  if (!fs::exists(place.local_folder() / "root.pem")) {
    throw Error("{} is not a server's folder, nor one of offline keys: it has no root.pem",
                place.folder.string());
  }
  return place.folder;
}

void warn_of_cuda(Site& site) {
  if (const std::optional<std::string> warning = cuda_warning(site.database.catalog.current()->cores)) {
    print_line("Warning: " + *warning);
  }
}

void publish(CommandLine& line) {
  CoreState state = CoreState::kReleased;
  line.flag("--beta", [&] { state = CoreState::kBeta; });
  Place place(line);
  std::string first;
  line.word("ARCHIVE", first);
  std::vector<std::string> archives = line.parse_with_more_words();
  archives.insert(archives.begin(), first);
  Site site = place.open();
  for (const std::string& archive : archives) {
    const CoreRecord core = publish_core(site, archive, state, print_line);
    fmt::print("Published core 0x{:02x}, version {}, {}at {}/{}\n", core.type, core.version,
               core.state == CoreState::kBeta ? "for beta clients, " : "", site.addresses().url, core.key);
  }
  warn_of_cuda(site);
}

void sign(CommandLine& line) {
  fs::path out;
  line.text("--out", out, Need::kRequired);
  Place place(line);
  fs::path archive;
  line.word("ARCHIVE", archive);
  line.parse();
  fmt::print("Signed. Give {} to publish-core, with its .crt and .sig beside it\n",
             sign_core(Keyring(folder_with_keys(place)), archive, out).string());
}

template <CoreState State>
void change_core(CommandLine& line) {
  Place place(line);
  std::string version;
  line.word("VERSION", version);
  line.parse();
  Site site = place.open();
  for (const CoreRecord& core : set_core_state(site, version, State)) {
    fmt::print("/{} {} {}\n", core.key, core.state == State ? "is" : "stays", kCoreStateNames.of(core.state));
  }
  warn_of_cuda(site);
}

void renew(CommandLine& line) {
  KeyOptions options(line);
  Place place(line);
  line.parse();
  const fs::path folder = folder_with_keys(place);
  Keyring keyring(folder);
  keyring.renew(options.over(keyring.last_terms()), wall_now());
  fmt::print(
      "The servers have new keys, valid until {}. A running server uses them at once; copy {} to any that "
      "has "
      "another folder\n",
      format_iso(keyring.server_keys()->not_after), (folder / "keys/servers.pem").string());
}

void configure(CommandLine& line) {
  AddressOptions given(line, Need::kOptional);
  Site site = open_site(line);
  const Addresses addresses = given.over(site.addresses());
  site.database.transaction([&] { site.database.catalog.set_addresses(addresses); });
  fmt::print("URL: {}\nCollection servers: {}\n", addresses.url,
             addresses.collection_urls.empty() ? "none" : join(addresses.collection_urls, " "));
}

void backup(CommandLine& line) {
  fs::path out;
  line.text("--out", out, Need::kRequired);
  Site site = open_site(line);
  back_up(site, out, print_line);
}

void restore_backup(CommandLine& line) {
  fs::path from;
  line.text("--from", from, Need::kRequired);
  Place place(line);
  line.parse();
  restore(from, place.local_folder(), place.backends, print_line);
}

void move(CommandLine& line) {
  Place place(line);
  line.parse();
  if (place.backends.database.empty() && place.backends.store.empty()) {
    throw UsageError("give --database, --store or both");
  }
  Site site(place.local_folder());
  move_site(site, place.backends, print_line);
}

constexpr std::array<Command, 11> kServerCommands{{
    {"init", "DIR --url URL", "Make the keys, the certificates and the database", R"(
  --url URL                       Where volunteers reach this server, such as https://example.org
  --collection-servers 'URL ...'  Other addresses of this server that take results when the first is down
  --offline-keys DIR              Put the root's and the core's keys there, to be kept off this machine
  --key-bits N                    The size of the RSA keys (3072)
  --days N                        How long the servers' certificates last (1825)
  --database postgresql://...     An empty database to use instead of SQLite
  --store s3://BUCKET/PREFIX?endpoint=URL
                                  A bucket to use instead of the folder
)",
     init},
    {"serve", "DIR [--listen ADDRESS:PORT]", "Hand out units and take results, until SIGTERM", R"(
  --listen ADDRESS:PORT   By default the port of the server's URL, on loopback if that URL is loopback
  --tls-cert FILE         The TLS certificate chain (PEM), for https
  --tls-key FILE          Its private key (PEM)
  --rate-limit N          Requests a second from one address; 0 for no limit (50)
  --trust-proxy           Take the address from X-Forwarded-For, as is always done for a proxy on loopback
  --units-per-host N      The units that one host may have at once; 0 for no limit (256)
  --max-connections N     Connections served at once; more wait their turn (256)
  --title TEXT            The lab's name, which its page and the volunteers' dashboards show
  --announce-client VERSION  Alert the volunteers whose Pleat is older than this
  --no-status-page        Do not serve the status page
  --database, --store     As for init. DIR then needs only root.pem and keys/servers.pem
)",
     serve},
    {"publish-core", "DIR ARCHIVE... [--beta]", "Check, sign and offer cores", R"(
  ARCHIVE  A .tar, .tar.gz or .tar.bz2 with one folder, which holds FahCore_XX; or what sign-core made of one
  --beta   Offer it only to beta clients, until release-core
)",
     publish},
    {"sign-core", "KEYS ARCHIVE --out DIR", "Sign a core in the folder of the offline keys", "", sign},
    {"release-core", "DIR VERSION", "Offer a beta or withdrawn core to every client", R"(
A withdrawn archive comes back only if the version has no others.
)",
     change_core<CoreState::kReleased>},
    {"withdraw-core", "DIR VERSION", "Give out no more units with a core", "",
     change_core<CoreState::kWithdrawn>},
    {"renew", "DIR [--days N] [--key-bits N]",
     "Give the servers new keys and certificates, by default on the same terms", "", renew},
    {"configure", "DIR [--url URL] [--collection-servers 'URL ...']", "Change the server's addresses", "",
     configure},
    {"backup", "DIR --out DIR", "Make a backup, or bring one up to date, while serving", "", backup},
    {"restore", "DIR --from BACKUP [--database URL] [--store URL]", "Make a new server from a backup", "",
     restore_backup},
    {"move", "DIR --database URL --store URL", "Move a stopped server to PostgreSQL, a bucket or both", "",
     move},
}};

std::vector<Command> all_commands() {
  std::vector<Command> all(kServerCommands.begin(), kServerCommands.end());
  for (const std::span<const Command> group : {project_commands(), result_commands(), access_commands()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

std::string overview() {
  std::string text =
      "Usage: pleat-server COMMAND DIR ...\n\nRuns a lab's server. DIR is the server's folder. LAB is that "
      "folder\n"
      "or, from another machine, the server's URL, with a token in PLEAT_TOKEN.\n\n";
  for (const Command& command : all_commands()) {
    text += fmt::format("  {} {}\n      {}\n", command.name, command.synopsis, command.summary);
  }
  return text + "\npleat-server COMMAND --help lists a command's options; --version prints the version.\n";
}

int run(CommandLine line) {
  bool help = false;
  bool wants_version = false;
  std::optional<std::string> name;
  line.flag("--help", help);
  line.flag("--version", wants_version);
  line.word("COMMAND", name, Need::kOptional);
  CommandLine own(line.parse_known());
  if (wants_version) {
    fmt::print("pleat-server {}\n", version());
    return 0;
  }
  if (!name || name == "help") {
    fmt::print(help || name ? stdout : stderr, "{}", overview());
    return help || name ? 0 : 2;
  }
  const Command command = find_command(all_commands(), *name);
  if (help) {
    fmt::print("Usage: pleat-server {} {}\n\n{}.\n{}", command.name, command.synopsis, command.summary,
               command.details);
  } else {
    command.run(own);
  }
  return 0;
}

}  // namespace
}  // namespace pleat::server

int main(int argc, char** argv) {
  if (const std::optional<int> code = pleat::host::run_probe_if_asked(argc, argv)) {
    return *code;
  }
  return pleat::run_program("pleat-server", [&] {
    return pleat::server::run(pleat::CommandLine({argv + 1, argv + argc}));
  });
}
