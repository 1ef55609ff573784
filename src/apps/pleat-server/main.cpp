// pleat-server: a lab's assignment and work server, and the researcher's tools.
#include <array>
#include <cstdio>

#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/host/gpus/probe.h"
#include "pleat/server/api/address.h"
#include "pleat/server/cores/cores.h"
#include "pleat/server/storage/backup.h"
#include "pleat/system/io/ownership.h"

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
  line.add_word(
      "DIR",
      [this](const std::string& word) {
        folder = word;
        // Whatever root makes in the service's folder must be the service's.
        io::write_as_owner_of(folder);
      },
      Need::kRequired);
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
    // A statement's times are whole seconds, and the clock may have been set back.
    return {url.value_or(old.url), collectors.value_or(old.collection_urls),
            url ? std::max(wall_now(), old.since + std::chrono::seconds(1)) : old.since};
  }

  std::optional<std::string> url;
  std::optional<std::vector<std::string>> collectors;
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

void warn_of_cores(Site& site) {
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  for (const std::string& warning : core_warnings(*catalog)) {
    print_line("Warning: " + warning);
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
  warn_of_cores(site);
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
  warn_of_cores(site);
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
  Secrets secrets = Secrets::kReplace;
  line.flag("--keep-secrets", [&] { secrets = Secrets::kKeep; });
  Place place(line);
  line.parse();
  restore(from, place.local_folder(), place.backends, secrets, print_line);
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

constexpr std::array<Command, 9> kServerCommands{{
    {"init", "DIR --url URL", "Make the keys, the certificates and the database", R"(
  --url URL                       Where volunteers reach this server, such as https://example.org
  --collection-servers 'URL ...'  Other addresses of this server that take results when the first is down
  --offline-keys DIR              Put the root's and the core's keys there, to be kept off this machine
  --key-bits N                    The size of the RSA keys (3072)
  --days N                        How long the servers' certificates last (365)
  --database postgresql://...     An empty database to use instead of SQLite
  --store s3://BUCKET/PREFIX?endpoint=URL
                                  A bucket to use instead of the folder
)",
     init},
    {"serve", "DIR [--listen ADDRESS:PORT]", "Hand out units and take results, until SIGTERM", R"(
  --config FILE                Take the options below from lines of NAME = VALUE. SIGHUP reads it again
  --check-config               Only say whether the options are valid
  --listen ADDRESS:PORT        By default the port of the server's URL, on loopback if that URL is loopback
  --tls-cert FILE              The TLS certificate chain (PEM), for https. A renewed one is taken up by itself
  --tls-key FILE               Its private key (PEM)
  --trust-proxy                Take the address from X-Forwarded-For, as is always done for a proxy on loopback
  --title TEXT                 The lab's name, which its page and the volunteers' dashboards show
  --announce-client VERSION    Alert the volunteers whose Pleat is older than this
  --no-status-page             Do not serve the status page or /status.json
  --max-connections N          Connections open at once; past that, slow ones are closed (10000)
  --connections-per-address N  The same for one address. Here and below, 0 means no limit (256)
  --rate-limit N               Requests a second from one address (50)
  --units-per-host N           The units that one host may have at once (256)
  --units-per-address N        The same for all the hosts at one address (1024)
  --upload-mib-per-host N      The size of one host's unfinished uploads (4096)
  --upload-mib-per-address N   The same for one address (16384)
On the command line only:
  --database, --store          As for init. DIR then needs only root.pem and keys/servers.pem
)",
     serve},
    {"publish-core", "DIR ARCHIVE... [--beta]", "Check, sign and offer cores", R"(
  ARCHIVE  A .tar, .tar.gz or .tar.bz2 with one folder, which holds FahCore_XX; or what sign-core made of one
  --beta   Offer it only to beta clients, until release-core
)",
     publish},
    {"release-core", "DIR VERSION", "Offer a beta or withdrawn core to every client", R"(
A withdrawn archive comes back only if the version has no others.
)",
     change_core<CoreState::kReleased>},
    {"withdraw-core", "DIR VERSION", "Give out no more units with a core", "",
     change_core<CoreState::kWithdrawn>},
    {"configure", "DIR [--url URL] [--collection-servers 'URL ...']", "Change the server's addresses", "",
     configure},
    {"backup", "DIR --out DIR", "Make a backup, or bring one up to date, while serving", "", backup},
    {"restore", "DIR --from BACKUP [--database URL] [--store URL]", "Make a new server from a backup", R"(
A backup cannot know what was revoked after it was made, so its keys and tokens are revoked too. The cores must
then be published again.
  --keep-secrets  Keep them. Only if no key, root or token has been revoked or replaced since the backup
)",
     restore_backup},
    {"move", "DIR --database URL --store URL", "Move a stopped server to PostgreSQL, a bucket or both", "",
     move},
}};

std::vector<Command> all_commands() {
  std::vector<Command> all(kServerCommands.begin(), kServerCommands.end());
  for (const std::span<const Command> group :
       {project_commands(), result_commands(), access_commands(), key_commands(), disk_commands()}) {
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
