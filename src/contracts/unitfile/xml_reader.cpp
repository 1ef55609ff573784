#include <algorithm>
#include <exception>
#include <map>
#include <utility>

#include <expat.h>

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/xml.h"

#include "xml_numbers.h"

namespace pleat::unitfile {
namespace {

// Expat keeps the open elements, the tag that it is reading and every distinct name. These bound all three.
constexpr std::size_t kMaxDepth = 64;
constexpr std::uint64_t kMaxTagBytes = 4 * limits::kMiB;
constexpr std::size_t kMaxNameBytes = 4 * limits::kMiB;

/// OpenMM casts an object to the kind that its place calls for, whatever it is.
void check_type(const XmlElement& element, const XmlSource& source) {
  const std::string_view type = element.type();
  if (element.is_root() && !type.ends_with(source.kind)) {
    throw Error("this is not an OpenMM {}: its type is '{}'", source.kind, printable(type, 80));
  }
  if (element.is_root() || source.values == Values::kUnchecked || element.find("type") == nullptr) {
    return;
  }
  const auto ends_with = [&](const char* ending) { return type.ends_with(ending); };
  const std::string& name = element.name();
  if ((name == "Integrator" && !ends_with("Integrator")) || (name == "Function" && !ends_with("Function")) ||
      (name == "Force" &&
       std::ranges::any_of(std::array{"Integrator", "Function", "System", "State"}, ends_with))) {
    throw Error("<{}> cannot have the type '{}'", name, printable(type, 80));
  }
}

class XmlReader {
 public:
  XmlReader(const XmlSource& source, const XmlVisitor& visit)
      : source_(source), visit_(visit), parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
    XML_Parser parser = parser_.get();
    XML_SetUserData(parser, this);
    XML_SetElementHandler(
        parser,
        [](void* self, const char* name, const char** attributes) { of(self).open(name, attributes); },
        [](void* self, const char*) { of(self).path_.pop_back(); });
    XML_SetCharacterDataHandler(parser, [](void* self, const char* text, int size) {
      of(self).take_text(trim({text, static_cast<std::size_t>(size)}));
    });
    XML_SetStartDoctypeDeclHandler(parser, [](void* self, const char*, const char*, const char*, int) {
      of(self).stop("OpenMM's XML has no DOCTYPE");
    });
    XML_SetCommentHandler(parser, [](void* self, const char*) { of(self).annotate(); });
    XML_SetProcessingInstructionHandler(parser,
                                        [](void* self, const char*, const char*) { of(self).annotate(); });
    XML_SetStartCdataSectionHandler(parser, [](void* self) { of(self).annotate(); });
  }

  Markup read(Source& text) {
    const Block buffer;
    const std::span<char> block = buffer.room();
    std::uint64_t fed = 0;
    for (bool last = false; !last && !stopped_;) {
      std::string_view bytes(block.data(), read_fully(text, block));
      last = bytes.size() < block.size();
      if (fed == 0) {
        bytes = begin(bytes);
      }
      fed += bytes.size();
      if (fed > source_.most_bytes) {
        stop(fmt::format("the XML is longer than the limit of {}", format_size(source_.most_bytes)));
      } else if (XML_Parse(parser_.get(), bytes.data(), static_cast<int>(bytes.size()), last ? 1 : 0) !=
                 XML_STATUS_OK) {
        stop(fmt::format("the XML is broken: {}", syntax_error()));
      } else if (fed - static_cast<std::uint64_t>(
                           std::max<XML_Index>(0, XML_GetCurrentByteIndex(parser_.get()))) >
                 kMaxTagBytes) {
        stop(fmt::format("a tag is longer than the limit of {}", format_size(kMaxTagBytes)));
      }
      if (failure_) {
        std::rethrow_exception(failure_);
      }
    }
    return markup_;
  }

 private:
  static XmlReader& of(void* self) { return *static_cast<XmlReader*>(self); }

  void annotate() { markup_ = Markup::kAnnotated; }

  /// XML allows nothing before its declaration, but OpenMM takes blank lines there.
  std::string_view begin(std::string_view bytes) {
    const std::string_view blank = bytes.substr(0, bytes.find_first_not_of(" \t\r\n"));
    const bool is_wide = bytes.substr(0, 4).find('\0') != std::string_view::npos;
    if (is_wide || !bytes.starts_with('<')) {
      annotate();
    }
    if (is_wide) {
      return bytes;
    }
    lines_skipped_ = std::ranges::count(blank, '\n');
    return bytes.substr(blank.size());
  }

  std::string syntax_error() const {
    const XML_Error code = XML_GetErrorCode(parser_.get());
    if (code == XML_ERROR_NO_ELEMENTS || code == XML_ERROR_UNCLOSED_TOKEN) {
      return names_.empty() ? "it holds no element" : "it is cut short";
    }
    return fmt::format("{}, in column {}", XML_ErrorString(code),
                       XML_GetCurrentColumnNumber(parser_.get()) + 1);
  }

  // Exceptions must not cross expat's C frames.
  void open(const char* name, const char** attributes) {
    try {
      path_.emplace_back(name);
      const XmlElement element{path_, attributes};
      check(element);
      visit_(element);
      if (source_.is_enough && source_.is_enough()) {
        abandon(nullptr);
      }
    } catch (const SystemError&) {
      abandon(std::current_exception());
    } catch (const Error& error) {
      stop(error.what());
    } catch (...) {
      abandon(std::current_exception());
    }
  }

  void take_text(std::string_view text) {
    if (source_.values != Values::kUnchecked && text.find("=\"") != std::string_view::npos) {
      stop(fmt::format(
          "'{}' is in no tag, so OpenMM would skip it. Mend the tag, or put it between <!-- and -->",
          printable(text, 60)));
    } else if (!text.empty()) {
      annotate();
    }
  }

  void check(const XmlElement& element) {
    check_type(element, source_);
    if (path_.size() > kMaxDepth) {
      throw Error("elements are nested deeper than the limit of {}", kMaxDepth);
    }
    learn_name(element.name());
    for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
      if (const ValueKind usual = learn_name(pair[0]); source_.values != Values::kUnchecked) {
        check_value(element, pair[0], pair[1], usual, source_.values);
      }
    }
  }

  ValueKind learn_name(std::string_view name) {
    constexpr std::size_t kOverhead = 64;
    if (const auto known = names_.find(name); known != names_.end()) {
      return known->second;
    }
    name_bytes_ += name.size() + kOverhead;
    if (name_bytes_ > kMaxNameBytes) {
      throw Error("there are too many different element and attribute names");
    }
    return names_.emplace(name, usual_kind_of(name)).first->second;
  }

  void stop(std::string_view cause) {
    abandon(std::make_exception_ptr(
        Error("{}:{}: {}", source_.name, XML_GetCurrentLineNumber(parser_.get()) + lines_skipped_, cause)));
  }

  void abandon(std::exception_ptr failure) {
    if (!std::exchange(stopped_, true)) {
      failure_ = std::move(failure);
      XML_StopParser(parser_.get(), XML_FALSE);
    }
  }

  const XmlSource& source_;
  const XmlVisitor& visit_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_;
  std::vector<std::string> path_;
  std::map<std::string, ValueKind, std::less<>> names_;
  std::size_t name_bytes_ = 0;
  std::size_t lines_skipped_ = 0;
  Markup markup_ = Markup::kPlain;
  bool stopped_ = false;
  std::exception_ptr failure_;
};

}  // namespace

const char* XmlElement::find(std::string_view attribute) const {
  for (const char** pair = attributes; *pair != nullptr; pair += 2) {
    if (attribute == pair[0]) {
      return pair[1];
    }
  }
  return nullptr;
}

std::string_view XmlElement::type() const {
  const char* given = find("type");
  return given != nullptr ? given : std::string_view(name());
}

std::string_view XmlElement::text(std::string_view attribute) const {
  const char* given = find(attribute);
  return given != nullptr ? given : "";
}

std::optional<double> XmlElement::maybe_number(std::string_view attribute) const {
  const char* given = find(attribute);
  return given != nullptr ? xml_number(given) : std::nullopt;
}

double XmlElement::number(std::string_view attribute) const {
  if (const std::optional<double> value = maybe_number(attribute)) {
    return *value;
  }
  throw Error("<{}> has no number '{}'", printable(name(), 80), attribute);
}

Markup read_xml(Source& input, archive::Compression compression, const XmlSource& source,
                const XmlVisitor& visit) {
  archive::Decompressor text(input, compression, source.name);
  return XmlReader(source, visit).read(text);
}

Markup read_xml(const fs::path& file, const XmlSource& source, const XmlVisitor& visit) {
  InputFile input(file);
  if (input.size() > source.most_bytes) {
    throw Error("{}: the XML is longer than the limit of {}", source.name, format_size(source.most_bytes));
  }
  return read_xml(input, archive::compression_of(file.string()), source, visit);
}

}  // namespace pleat::unitfile
