#include "pleat/contracts/unitfile/state.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "pleat/base/error.h"

namespace pleat::unitfile {
namespace {

using Vector = std::array<double, 3>;

struct BinaryHead {
  std::array<char, 8> magic{'P', 'L', 'E', 'A', 'T', 'S', 'T', 'A'};
  std::uint64_t format = 1;
  std::uint64_t atoms = 0;
};
static_assert(std::endian::native == std::endian::little && sizeof(BinaryHead) == 24 && sizeof(Vector) == 24);

template <typename Element>
std::span<char> room_in(std::span<Element> elements) {
  return {reinterpret_cast<char*>(elements.data()), elements.size_bytes()};
}

template <typename Element>
std::string_view bytes_in(std::span<const Element> elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()};
}

struct BinaryParts {
  Content positions;
  Content velocities;
  Content xml;
};

BinaryParts parts_of(const Content& file, const std::string& name) {
  BinaryHead head;
  ContentReader input(file);
  if (read_fully(input, room_in(std::span(&head, 1))) != sizeof head || head.magic != BinaryHead().magic) {
    throw Error("{} is not a binary state", name);
  }
  if (head.format != BinaryHead().format) {
    throw Error("{} has a format that this version of Pleat cannot read; upgrade Pleat", name);
  }
  if (head.atoms > (file.size() - sizeof head) / (2 * sizeof(Vector))) {
    throw Error("{} is cut short", name);
  }
  const std::uint64_t list = head.atoms * sizeof(Vector);
  const std::uint64_t end = sizeof head + 2 * list;
  return {file.part(sizeof head, list), file.part(sizeof head + list, list),
          file.part(end, file.size() - end)};
}

void read_vectors(const Content& bytes, StateList list, const XmlSource& source, const VectorVisitor& visit) {
  constexpr std::size_t kVectorsAtOnce = 2048;
  std::vector<Vector> block(kVectorsAtOnce);
  ContentReader input(bytes);
  while (const std::size_t count = read_fully(input, room_in(std::span(block))) / sizeof(Vector)) {
    for (const Vector& vector : std::span(block).first(count)) {
      if (source.values == Values::kWholeAndFinite &&
          !std::ranges::all_of(vector, [](double value) { return std::isfinite(value); })) {
        throw Error("a {} is not a finite number", list == StateList::kPositions ? "position" : "velocity");
      }
      visit(list, vector);
    }
    if (source.is_enough && source.is_enough()) {
      return;
    }
  }
}

/// The list that the element is, or is inside.
std::optional<StateList> list_of(const XmlElement& element) {
  if (element.is_root() || (element.path[1] != "Positions" && element.path[1] != "Velocities")) {
    return std::nullopt;
  }
  return element.path[1] == "Positions" ? StateList::kPositions : StateList::kVelocities;
}

void copy_state(const archive::Member& file, const Omissions& omissions, XmlWriter& writer,
                const VectorVisitor& visit_vector) {
  read_state(
      file, {.name = file.path, .kind = "State", .values = Values::kUnchecked},
      [&](const XmlElement& element) {
        if (element.is_root() || !omissions.sections.contains(element.path[1])) {
          writer.copy(element);
        }
      },
      visit_vector);
  writer.finish();
}

}  // namespace

void write_binary_state(Sink& output, std::string_view xml, std::span<const double> positions,
                        std::span<const double> velocities) {
  const BinaryHead head{.atoms = positions.size() / 3};
  output.write(bytes_in(std::span(&head, 1)));
  output.write(bytes_in(positions));
  output.write(bytes_in(velocities));
  archive::Compressor rest(output, archive::Compression::kGzip);
  rest.write(xml);
  rest.finish();
}

void read_state(const archive::Member& file, const XmlSource& source, const XmlVisitor& visit,
                const VectorVisitor& visit_vector) {
  const bool binary = is_binary_state(file.path);
  const BinaryParts parts = binary ? parts_of(file.content, source.name) : BinaryParts{.xml = file.content};
  ContentReader xml(parts.xml);
  std::set<StateList> seen;
  read_xml(xml, binary ? archive::Compression::kGzip : archive::compression_of(file.path), source,
           [&](const XmlElement& element) {
             const std::optional<StateList> list = list_of(element);
             if (list && element.path.size() == 3) {
               visit_vector(*list, {element.number("x"), element.number("y"), element.number("z")});
               return;
             }
             visit(element);
             if (binary && list && seen.insert(*list).second) {
               read_vectors(list == StateList::kPositions ? parts.positions : parts.velocities, *list, source,
                            visit_vector);
             }
           });
}

void write_vector(XmlWriter& writer, std::string_view name, const Vector& vector) {
  writer.open(2, name);
  writer.attribute("x", fmt::format("{}", vector[0]));
  writer.attribute("y", fmt::format("{}", vector[1]));
  writer.attribute("z", fmt::format("{}", vector[2]));
}

void write_state_xml(const archive::Member& file, const Omissions& omissions, Sink& output) {
  XmlWriter writer(output);
  copy_state(file, omissions, writer, [&](StateList list, const Vector& vector) {
    write_vector(writer, list == StateList::kPositions ? "Position" : "Velocity", vector);
  });
}

void write_state_binary(const archive::Member& file, const Omissions& omissions, Sink& output) {
  std::string xml;
  FunctionSink text([&](std::string_view bytes) { xml += bytes; });
  XmlWriter writer(text);
  std::vector<double> positions;
  std::vector<double> velocities;
  copy_state(file, omissions, writer, [&](StateList list, const Vector& vector) {
    std::ranges::copy(vector, std::back_inserter(list == StateList::kPositions ? positions : velocities));
  });
  write_binary_state(output, xml, positions, velocities);
}

}  // namespace pleat::unitfile
