// pleat-server: a project's assignment and work server, and the researcher's tools.
#include <algorithm>
#include <array>
#include <cstdio>
#include <limits>

#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/server/cores.h"
#include "pleat/server/projects.h"

#include "serve.h"

namespace pleat::server {
namespace {

constexpr std::int64_t kMostInt = std::numeric_limits<int>::max();
constexpr std::int64_t kDay = 86400;

void print_line(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

/// Call it after taking the options, when DIR is the only word.
fs::path only_folder(Arguments& arguments) {
  const fs::path folder = arguments.required_word("DIR");
  arguments.finish();
  return folder;
}

std::int64_t required_id(Arguments& arguments, std::string_view name) {
  if (const std::optional<std::int64_t> id = arguments.integer_option(name, 1, kMostInt)) {
    return *id;
  }
  throw UsageError("{} is missing", name);
}

std::string checked_url(const std::string& text) {
  try {
    return parse_url(text).text();
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

std::vector<std::string> checked_urls(const std::string& list) {
  std::vector<std::string> urls = split(list);
  std::ranges::transform(urls, urls.begin(), checked_url);
  return urls;
}

KeyTerms key_terms(Arguments& arguments) {
  const KeyTerms usual;
  return {static_cast<int>(arguments.integer_option("--key-bits", 2048, 8192).value_or(usual.bits)),
          std::chrono::days(arguments.integer_option("--days", 1, 36500).value_or(usual.lifetime.count()))};
}

void init(Arguments& arguments) {
  const Addresses addresses{checked_url(arguments.required_option("--url")),
                            checked_urls(arguments.option("--collection-servers").value_or(""))};
  const KeyTerms terms = key_terms(arguments);
  const fs::path folder = only_folder(arguments);
  Site::create(folder, addresses, terms, wall_now());
  fmt::print(
      "Made a server for {1} in {0}\n"
      "Root certificate: {2}\n"
      "Fingerprint (SHA-256): {3}\n"
      "Back up the folder keys/ and keep it secret.\n\n"
      "Next:\n"
      "  pleat-server publish-core {0} ARCHIVE\n"
      "  pleat-server add-project {0} INPUTS --id 1\n"
      "  pleat-server serve {0}\n"
      "Volunteers need a copy of root.pem, and then run:\n"
      "  pleatd --assignment-servers={1} --trust-root=root.pem\n",
      folder.string(), addresses.url, (folder / "root.pem").string(),
      Site(folder).keyring.root().certificate().fingerprint());
}

void publish(Arguments& arguments) {
  const fs::path folder = arguments.required_word("DIR");
  const fs::path archive = arguments.required_word("ARCHIVE");
  arguments.finish();
  Site site(folder);
  const CoreRecord core = publish_core(site, archive);
  fmt::print("Published core 0x{:02x}, version {}, at {}/{}\n", core.type, printable(core.version),
             site.database.addresses().url, core.key);
}

std::optional<double> velocity_temperature(Arguments& arguments) {
  const bool keep = arguments.flag("--keep-velocities");
  const std::optional<std::string> text = arguments.option("--temperature");
  if (!text) {
    return keep ? std::optional(0.0) : std::nullopt;
  }
  if (keep) {
    throw UsageError("give --temperature or --keep-velocities, not both");
  }
  if (const double kelvin = parse_number<double>(*text).value_or(0); kelvin > 0 && kelvin <= 1e5) {
    return kelvin;
  }
  throw UsageError("--temperature must be in kelvin, above 0 and up to 100000, not '{}'", printable(*text));
}

void add(Arguments& arguments) {
  const auto count = [&](std::string_view name, int usual) {
    return static_cast<int>(arguments.integer_option(name, 1, 1'000'000).value_or(usual));
  };
  const std::optional<std::int64_t> deadline = arguments.integer_option("--deadline", 1, 3650 * kDay);
  const std::int64_t timeout =
      arguments.integer_option("--timeout", 1, 1000 * kDay).value_or(std::min(kDay, deadline.value_or(kDay)));
  if (deadline && *deadline < timeout) {
    throw UsageError("--deadline must not be shorter than --timeout");
  }
  NewProject wanted{
      .project = {.id = required_id(arguments, "--id"),
                  .clones = count("--clones", 1),
                  .gens = count("--gens", 1),
                  .timeout = std::chrono::seconds(timeout),
                  .deadline = std::chrono::seconds(deadline.value_or(3 * std::max(kDay, timeout))),
                  .credit = arguments.integer_option("--credit", 0, kMostInt).value_or(1000),
                  .max_failures = count("--max-failures", 3)},
      .temperature = velocity_temperature(arguments),
      .share_gpu = arguments.flag("--share-gpu")};
  const fs::path folder = arguments.required_word("DIR");
  wanted.inputs = arguments.required_word("INPUTS");
  arguments.finish();
  Site site(folder);
  add_project(site, wanted, print_line);
}

void status(Arguments& arguments) {
  const bool json = arguments.flag("--json");
  Site site(only_folder(arguments));
  fmt::print("{}", json ? status_json(site, wall_now()) : status_text(site, wall_now()));
}

void export_trajectories(Arguments& arguments) {
  const std::int64_t project = required_id(arguments, "--project");
  const fs::path out = arguments.required_option("--out");
  Site site(only_folder(arguments));
  export_project(site, project, out, print_line);
}

void retry(Arguments& arguments) {
  const std::int64_t project = required_id(arguments, "--project");
  Site site(only_folder(arguments));
  fmt::print("Failed units put back: {}\n", site.database.revive_units(site.project(project).id));
}

void renew(Arguments& arguments) {
  const KeyTerms terms = key_terms(arguments);
  Site site(only_folder(arguments));
  site.keyring.renew(terms, wall_now());
  fmt::print("The servers have new keys, valid until {}. A running server uses them at once\n",
             format_iso(site.keyring.server_keys()->unit.certificate.not_after()));
}

void configure(Arguments& arguments) {
  const std::optional<std::string> url = arguments.option("--url");
  const std::optional<std::string> collectors = arguments.option("--collection-servers");
  Site site(only_folder(arguments));
  const Addresses old = site.database.addresses();
  const Addresses addresses{url ? checked_url(*url) : old.url,
                            collectors ? checked_urls(*collectors) : old.collection_urls};
  site.database.set_addresses(addresses);
  fmt::print("URL: {}\nCollection servers: {}\n", addresses.url,
             addresses.collection_urls.empty() ? "none" : join(addresses.collection_urls, " "));
}

struct Command {
  std::string_view name;
  std::string_view synopsis;
  std::string_view summary;
  std::string_view details;
  void (*run)(Arguments&);
};

constexpr std::array<Command, 9> kCommands{{
    {"init", "DIR --url URL", "Make the keys, the certificates and the database", R"(
  --url URL                       Where volunteers reach this server, such as https://example.org
  --collection-servers 'URL ...'  Other addresses of this server that take results when the first is down
  --key-bits N                    The size of the RSA keys (3072)
  --days N                        How long the servers' certificates last (1825)
)",
     init},
    {"publish-core", "DIR ARCHIVE", "Check, sign and offer a core", R"(
  ARCHIVE  A .tar, .tar.gz or .tar.bz2 with one folder, which holds FahCore_XX
)",
     publish},
    {"add-project", "DIR INPUTS --id N [--clones C] [--gens G]", "Check a simulation and queue its units", R"(
  INPUTS                A folder with core.xml, system.xml, integrator.xml and state.xml (plain, .bz2 or .gz)
                        and perhaps a PDB file; or a folder with one such folder for each run
  --id N                The project's number
  --clones C            Independent trajectories of each run (1)
  --gens G              Units in each trajectory (1)
  --timeout SECONDS     When a unit is given to another client (86400)
  --deadline SECONDS    When a result no longer counts (three timeouts, and at least 259200)
  --credit POINTS       The base credit of a unit (1000)
  --max-failures N      Failed results after which a unit is given up (3)
  --temperature KELVIN  For each clone's first velocities (that of the integrator, the system or the state)
  --keep-velocities     Start every clone with the state's velocities instead
  --share-gpu           Let a client run several of these units on one GPU
)",
     add},
    {"serve", "DIR [--listen ADDRESS:PORT]", "Hand out units and take results, until SIGTERM", R"(
  --listen ADDRESS:PORT  By default the port of the server's URL, on loopback if that URL is loopback
  --tls-cert FILE        The TLS certificate chain (PEM), for https
  --tls-key FILE         Its private key (PEM)
)",
     serve},
    {"status", "DIR [--json]", "Show each project's progress and latest failures", "", status},
    {"export", "DIR --project N --out DIR", "Write each clone's trajectory as one XTC file", "",
     export_trajectories},
    {"retry", "DIR --project N", "Queue a project's failed units again", "", retry},
    {"renew", "DIR [--days N] [--key-bits N]", "Give the servers new keys and certificates", "", renew},
    {"configure", "DIR [--url URL] [--collection-servers 'URL ...']", "Change the server's addresses", "",
     configure},
}};

std::string overview() {
  std::string text =
      "Usage: pleat-server COMMAND DIR ...\n\nRuns a Pleat project. DIR is the server's folder.\n\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {} {}\n      {}\n", command.name, command.synopsis, command.summary);
  }
  return text + "\npleat-server COMMAND --help lists a command's options; --version prints the version.\n";
}

const Command& command_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    if (command.name == name) {
      return command;
    }
    names.emplace_back(command.name);
  }
  const std::optional<std::string> meant = closest_match(name, names);
  throw UsageError("there is no command '{}'{}", printable(name),
                   meant ? "; did you mean " + *meant + "?" : "");
}

int run(Arguments arguments) {
  const bool help = arguments.flag("--help") || arguments.flag("-h");
  if (arguments.flag("--version")) {
    fmt::print("pleat-server {}\n", version());
    return 0;
  }
  const std::optional<std::string> name = arguments.word();
  if (!name || name == "help") {
    fmt::print(help || name ? stdout : stderr, "{}", overview());
    return help || name ? 0 : 2;
  }
  const Command& command = command_named(*name);
  if (help) {
    fmt::print("Usage: pleat-server {} {}\n\n{}.\n{}", command.name, command.synopsis, command.summary,
               command.details);
  } else {
    command.run(arguments);
  }
  return 0;
}

}  // namespace
}  // namespace pleat::server

int main(int argc, char** argv) {
  return pleat::run_program("pleat-server", [&] { return pleat::server::run({argc, argv}); });
}
