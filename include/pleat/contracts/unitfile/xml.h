// Reads and writes OpenMM's serialised objects without OpenMM, as streams: a state may be larger than memory.
//
// OpenMM's own reader is never used. It ends a comment at the first ">", reads a cut file as a smaller
// system, takes "0,5" for 0, recurses without limit, and casts whatever it finds to the type that was asked
// for.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/archive/compression.h"
#include "pleat/base/files.h"

namespace pleat::unitfile {

/// Reads the whole of `text` as OpenMM would, with "NaN" and "Infinity".
std::optional<double> xml_number(const char* text);

struct XmlElement {
  /// From the root down to this element.
  const std::vector<std::string>& path;
  /// Names and values in turn, then null.
  const char** attributes;

  const std::string& name() const { return path.back(); }
  bool is_root() const { return path.size() == 1; }
  bool is_item_of(std::string_view list) const { return path.size() == 3 && path[1] == list; }
  /// Null if there is no such attribute.
  const char* find(std::string_view attribute) const;
  /// Empty if there is none.
  std::string_view text(std::string_view attribute) const;
  std::string_view type() const;
  /// Nothing unless it is there and is a number.
  std::optional<double> maybe_number(std::string_view attribute) const;
  /// Throws if there is none.
  double number(std::string_view attribute) const;
};

/// Hears each element as it opens. An Error that it throws is given the file and the line.
using XmlVisitor = std::function<void(const XmlElement&)>;

enum class Markup {
  /// Only elements, in UTF-8, which is all that OpenMM's own reader can be trusted with.
  kPlain,
  kAnnotated,
};

/// What is asked of the values.
enum class Values {
  /// Nothing. An earlier release stored inputs under looser checks, and their projects go on.
  kUnchecked,
  /// That OpenMM would read each number whole.
  kWhole,
  kWholeAndFinite,
};

struct XmlSource {
  /// For messages.
  std::string name;
  /// What the root's type must end in: System, Integrator or State.
  std::string_view kind;
  /// Of the text, once it is decompressed.
  std::uint64_t most_bytes = std::numeric_limits<std::uint64_t>::max();
  Values values = Values::kWhole;
  /// If it is set, it is asked after each element, and true ends the reading.
  std::function<bool()> is_enough = {};
};

/// Throws an Error, "NAME:LINE: cause", on broken XML, another kind of object, or a value that OpenMM would
/// take for another number than it is.
Markup read_xml(Source& input, archive::Compression compression, const XmlSource& source,
                const XmlVisitor& visit);
/// The file is plain, bzip2 or gzip, as its suffix says.
Markup read_xml(const fs::path& file, const XmlSource& source, const XmlVisitor& visit);

/// Lays elements out as OpenMM does.
class XmlWriter {
 public:
  explicit XmlWriter(Sink& output);

  /// Ends the open elements that are as deep or deeper. The root's depth is 0.
  void open(std::size_t depth, std::string_view name);
  /// Of the element that was opened last.
  void attribute(std::string_view name, std::string_view value);
  /// Opens one that was read, with its attributes.
  void copy(const XmlElement& element);
  void finish();

 private:
  void close_to(std::size_t depth);

  Sink& output_;
  std::string buffer_;
  std::vector<std::string> open_;
  bool in_tag_ = false;
};

}  // namespace pleat::unitfile
