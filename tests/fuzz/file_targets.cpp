// Archives, units, results and the scientific files inside them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "pleat/base/archive/compression.h"
#include "pleat/base/archive/tar.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/dynamics.h"
#include "pleat/contracts/unitfile/state.h"

#include "formats/cif.h"
#include "fuzz.h"
#include "identity.h"
#include "src/contracts/unitfile/codec.h"
#include "src/server/formats/pdb.h"
#include "src/server/formats/xtc.h"
#include "src/server/results/state_survey.h"

namespace pleat::fuzz {
namespace {

using archive::Compression;

constexpr std::uint64_t kMostExpanded = 64 << 10;
constexpr std::size_t kBlock = 512;
constexpr const char* kInputText = "<signed/>";

std::string packed(std::string_view bytes, Compression compression) {
  return written_by([&](Sink& sink) {
    archive::Compressor compressor(sink, compression);
    compressor.write(bytes);
    compressor.finish();
  });
}

std::string expanded(std::string_view bytes, Compression compression) {
  StringSource source{std::string(bytes)};
  archive::Decompressor decompressor(source, compression, "the input", kMostExpanded);
  return written_by([&](Sink& sink) { copy_stream(decompressor, sink); });
}

void fuzz_compression(std::string_view input) {
  const Compression compression = input.starts_with('B') ? Compression::kBzip2 : Compression::kGzip;
  if (const auto bytes = attempt([&] { return expanded(input, compression); })) {
    require(bytes->size() <= kMostExpanded, "nothing expands past the limit");
    require(expanded(packed(*bytes, compression), compression) == *bytes, "compression round-trips");
  }
}

Seeds compression_seeds() {
  Seeds seeds;
  for (const Compression compression : {Compression::kBzip2, Compression::kGzip}) {
    seeds.push_back(packed("one", compression) + packed("two", compression));
    seeds.push_back(packed(std::string(kMostExpanded + 1, 'x'), compression));
  }
  return seeds;
}

/// Mends the checksum of each tar header, or nearly every mutation of one would end at that check.
std::string with_checksums(std::string_view input) {
  constexpr std::size_t kMagicAt = 257;
  constexpr std::size_t kSumAt = 148;
  std::string tar(input);
  for (std::size_t start = 0; start + kBlock <= tar.size(); start += kBlock) {
    if (tar.compare(start + kMagicAt, 5, "ustar") == 0) {
      tar.replace(start + kSumAt, 8, 8, ' ');
      const auto* bytes = reinterpret_cast<const unsigned char*>(&tar[start]);
      tar.replace(start + kSumAt, 7, fmt::format("{:06o}", std::accumulate(bytes, bytes + kBlock, 0)) + '\0');
    }
  }
  return tar;
}

void fuzz_tar(std::string_view input) {
  attempt([&] {
    StringSource source(with_checksums(input));
    archive::TarReader reader(source, "the input");
    std::map<std::string, int> files;
    while (const std::optional<archive::TarEntry> entry = reader.next()) {
      const fs::path path = entry->path;
      require(path.is_relative() && path == path.lexically_normal() && *path.begin() != ".." && path != ".",
              "every path stays inside the folder");
      if (!entry->directory) {
        require(++files[entry->path] == 1, "no file comes twice");
        FunctionSink nowhere([](std::string_view) {});
        require(copy_stream(reader, nowhere) == entry->size, "a file has the size that it announces");
      }
    }
    return true;
  });
}

Seeds tar_seeds() {
  return {written_by([](Sink& sink) {
    archive::TarWriter writer(sink);
    StringSource nothing("");
    writer.add({.path = "top", .directory = true}, nothing);
    writer.add_bytes("top/./a", "contents");
    writer.add_bytes("top/.b/c", "");
    writer.finish();
  })};
}

void fuzz_core_xml(std::string_view input) {
  if (const auto settings = attempt([&] { return unitfile::parse_settings(input, "core.xml"); })) {
    require(settings->steps > 0 && settings->checkpoint_interval >= 0 && settings->xtc_interval >= 0 &&
                settings->trr_interval >= 0 && settings->viewer_interval >= 0 &&
                settings->globals_interval >= 0,
            "steps and intervals make sense");
    require(std::isfinite(settings->force_tolerance) && std::isfinite(settings->energy_tolerance),
            "tolerances are finite");
    require(std::ranges::is_sorted(settings->xtc_atoms.indices), "atoms ascend");
    require(settings->globals_file.find('/') == std::string::npos, "outputs stay in the unit's folder");
    for (const std::string& warning : settings->warnings) {
      require_printable(warning);
    }
  }
}

Seeds core_xml_seeds() {
  return {
      "<config><numSteps v='1000'/><checkpointFreq v='-5'/><xtcFreq v='100'/><xtcAtoms v='solute'/>"
      "<trrFreq>-50</trrFreq><trrAtoms v='0 3 2'/><precision v='mixed'/><forceTolerance v='0.5'/>"
      "<globalVarFreq v='10'/><globalVarFilename v='a.csv'/><minimize v='1'/><other/></config>"};
}

const unitfile::UnitDescription kDescription{{1, 2, 3, 4}, kNow, 5, 300.0};
const unitfile::ResultSummary kSummary{.coordinates = {1, 2, 3, 4}, .step = 5, .reason = "blew up"};

void fuzz_headers(std::string_view input) {
  if (const auto contents = attempt([&] { return unitfile::decode_contents(input); })) {
    require(unitfile::decode_contents(encode(*contents)).description == contents->description,
            "a unit's description round-trips");
  }
  if (const auto summary = attempt([&] { return unitfile::decode_summary(input); })) {
    require_printable(summary->core_version + summary->platform + summary->device + summary->reason);
    const unitfile::ResultSummary again = unitfile::decode_summary(encode(*summary));
    require(again.coordinates == summary->coordinates && again.step == summary->step,
            "a summary round-trips");
  }
}

Seeds header_seeds() {
  return {encode(unitfile::SignedContents{kDescription, {{"core.xml", "00"}}}),
          encode(unitfile::SignedContents{kDescription, {}}), encode(kSummary)};
}

void fuzz_containers(std::string_view input) {
  const std::string bytes = with_checksums(input);
  const fs::path folder = scratch_path("unpacked");
  StringSource unit(bytes);
  if (const auto taken = attempt([&] { return unitfile::unpack_unit(unit, identity().root, folder); })) {
    require(*taken == kDescription && read_file(folder / "state.xml") == kInputText,
            "only what was signed is taken");
  }
  if (const auto opened = attempt([&] { return unitfile::open_result(Content(bytes)); })) {
    for (const archive::Member& file : opened->files) {
      ContentReader part(file.content);
      require(bytes.find(read_all(part, bytes.size(), "a file")) != std::string::npos,
              "a file lies inside its result");
    }
  }
}

Seeds container_seeds() {
  const fs::path file = scratch_file("input.xml", kInputText);
  return {written_by([&](Sink& sink) {
            write_unit(sink, kDescription, {file, file, file, file},
                       {identity().key, identity().certificate, {}});
          }),
          written_by([&](Sink& sink) {
            write_result(sink, kSummary, {{"resume/state.xml", file}});
          })};
}

void fuzz_openmm_xml(std::string_view input) {
  const fs::path file = scratch_file("input.xml", input);
  constexpr unitfile::Values kStrict = unitfile::Values::kWholeAndFinite;
  const auto system = attempt([&] { return server::read_mechanics(file, kStrict); });
  require(!system || std::ranges::none_of(system->masses, [](float mass) { return std::isnan(mass); }),
          "masses are numbers");
  const auto dynamics = attempt([&] { return unitfile::read_dynamics(file); });
  require(!dynamics || dynamics->temperatures.empty() || !(dynamics->temperatures.front() <= 0),
          "a temperature is positive");
  const server::Mechanics pair{.masses = {12, 1}, .constraints = {{0, 1, 0.1F}}};
  attempt([&] { return server::survey_state(archive::Member::of_file("state.xml", file), pair, kStrict); });
}

Seeds openmm_xml_seeds() {
  return {
      R"(<?xml version="1.0"?><!-- > --><System type="System"><Particles><Particle mass="12"/></Particles>)"
      R"(<Constraints><Constraint d="1" p1="0" p2="1"/></Constraints>)"
      R"(<Forces><Force type="MonteCarloBarostat" temperature="300"/></Forces></System>)",
      R"(<Integrator stepSize=".002" temperature='300' type="LangevinIntegrator"/>)",
      R"(<State stepCount="5" type="State"><Positions><Position x="1" y="+2" z="3e-1"/></Positions>)"
      R"(<Velocities><Velocity x="1" y="2" z="3"/></Velocities></State>)"};
}

void fuzz_xtc(std::string_view input) {
  const auto copy = [](std::string_view bytes, std::int64_t step_offset) {
    StringSource source{std::string(bytes)};
    return written_by([&](Sink& sink) {
      while (server::copy_xtc_frame(source, sink, step_offset, "the input")) {
      }
    });
  };
  if (const auto shifted = attempt([&] { return copy(input, 1000); })) {
    require(copy(*shifted, -1000) == input, "copying changes only the steps");
  }
}

Seeds xtc_seeds() {
  const auto frame = [](std::uint32_t atoms, std::vector<std::uint32_t> words) {
    words.insert(words.begin(),
                 {1995, atoms, 50, std::bit_cast<std::uint32_t>(0.1F), 0, 0, 0, 0, 0, 0, 0, 0, 0, atoms});
    std::string bytes;
    for (const std::uint32_t word : words) {
      for (const int shift : {24, 16, 8, 0}) {
        bytes += static_cast<char>(word >> shift);
      }
    }
    return bytes;
  };
  return {frame(1, {0, 0, 0}) + frame(10, {0, 0, 0, 0, 1, 1, 1, 9, 5, 7, 7})};
}

void fuzz_pdb(std::string_view input) {
  const std::int64_t atoms = server::count_pdb_atoms(input);
  std::vector<std::int64_t> chosen;
  for (std::int64_t atom = 0; atom < atoms; atom += atom % 3 + 1) {
    chosen.push_back(atom);
  }
  require(server::count_pdb_atoms(server::select_pdb_atoms(input, chosen)) == std::ssize(chosen),
          "a selection holds the chosen atoms");
}

void fuzz_cif(std::string_view input) {
  std::vector<std::int64_t> chosen;
  for (std::int64_t atom = 0; atom < server::count_cif_atoms(input); atom += atom % 3 + 1) {
    chosen.push_back(atom);
  }
  require(server::select_cif_atoms(input, chosen).size() <= input.size() + chosen.size(),
          "a selection adds no atom");
}

Seeds cif_seeds() {
  return {
      "data_x\n# loop_\nloop_\n_atom_site.id\n_atom_site.label_atom_id\n_atom_site.pdbx_PDB_model_num\n"
      "1 \"O5' x\" 1\n2\n;N\n; 1\n3 C 2\n_cell.length_a 1\n"};
}

void fuzz_binary_state(std::string_view input) {
  const server::Mechanics pair{.masses = {12, 1}, .constraints = {{0, 1, 0.1F}}};
  const archive::Member state{"state.bin", Content(std::string(input))};
  const auto survey =
      attempt([&] { return server::survey_state(state, pair, unitfile::Values::kWholeAndFinite); });
  require(!survey || std::isfinite(survey->top_speed), "a velocity is a number");
}

Seeds binary_state_seeds() {
  const std::array<double, 6> vectors{0, 1, 2, 0.1, 1, 2};
  return {written_by([&](Sink& sink) {
    unitfile::write_binary_state(
        sink,
        R"(<State time="1" type="State"><PeriodicBoxVectors><A x="2" y="0" z="0"/><B x="0" y="2" z="0"/>)"
        R"(<C x="0" y="0" z="2"/></PeriodicBoxVectors><Positions/><Velocities/></State>)",
        vectors, vectors);
  })};
}

Seeds pdb_seeds() {
  return {"CRYST1 1\nATOM      1  N\nATOM      2  C\nTER\nHETATM    3  O\nENDMDL\nCONECT    1    2    3\n"};
}

}  // namespace

std::vector<Target> file_targets() {
  return {
      {"compression", fuzz_compression, compression_seeds},
      {"tar", fuzz_tar, tar_seeds},
      {"core-xml", fuzz_core_xml, core_xml_seeds},
      {"headers", fuzz_headers, header_seeds},
      {"containers", fuzz_containers, container_seeds},
      {"openmm-xml", fuzz_openmm_xml, openmm_xml_seeds},
      {"xtc", fuzz_xtc, xtc_seeds},
      {"pdb", fuzz_pdb, pdb_seeds},
      {"cif", fuzz_cif, cif_seeds},
      {"binary-state", fuzz_binary_state, binary_state_seeds},
  };
}

}  // namespace pleat::fuzz
