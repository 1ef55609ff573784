#include "xml_stream.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <set>

#include <expat.h>

#include "pleat/archive/compression.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

class XmlStream {
 public:
  XmlStream(const std::string& what, std::string_view kind,
            const std::function<Reading(const XmlElement&)>& visit)
      : what_(what), kind_(kind), visit_(visit), parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const char* name, const char** attributes) {
          static_cast<XmlStream*>(self)->open(name, attributes);
        },
        [](void* self, const char*) { static_cast<XmlStream*>(self)->path_.pop_back(); });
    XML_SetStartDoctypeDeclHandler(parser_.get(), [](void* self, const char*, const char*, const char*, int) {
      static_cast<XmlStream*>(self)->refuse("OpenMM's XML has no DOCTYPE");
    });
  }

  /// Takes "NaN" and "Infinity", as OpenMM writes them. The text ends with a null.
  static std::optional<double> to_number(std::string_view text) {
    if (const std::optional<double> number = parse_number<double>(text); number || text.empty()) {
      return number;
    }
    // Slower, but also takes a plus sign and numbers out of range.
    char* end = nullptr;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
    const double number = std::strtod(text.data(), &end);
    return *end == '\0' ? std::optional(number) : std::nullopt;
  }

  void read(Source& text) {
    const Block buffer;
    const std::span<char> block = buffer.room();
    std::int64_t fed = 0;
    for (bool last = false; !last && !stopped_;) {
      const std::size_t count = read_fully(text, block);
      last = count < block.size();
      fed += static_cast<std::int64_t>(count);
      if (XML_Parse(parser_.get(), block.data(), static_cast<int>(count), last ? 1 : 0) != XML_STATUS_OK) {
        refuse(fmt::format("the XML is broken: {}", XML_ErrorString(XML_GetErrorCode(parser_.get()))));
      } else if (fed - std::max<XML_Index>(0, XML_GetCurrentByteIndex(parser_.get())) > kLongestTag) {
        refuse(fmt::format("a tag is longer than the limit of {}", format_size(kLongestTag)));
      }
    }
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

 private:
  // Expat keeps the open elements, the tag that it is reading and every distinct name. These bound all three.
  static constexpr std::size_t kDeepest = 64;
  static constexpr std::int64_t kLongestTag = 4 * limits::kMiB;
  static constexpr std::size_t kRoomForNames = 4 * limits::kMiB;

  // Exceptions must not cross expat's C frames.
  void open(const char* name, const char** attributes) {
    path_.emplace_back(name);
    try {
      const XmlElement element{path_, attributes};
      check(element);
      if (visit_(element) == Reading::kEnough) {
        stop(nullptr);
      }
    } catch (const SystemError&) {
      stop(std::current_exception());
    } catch (const Error& error) {
      refuse(error.what());
    } catch (...) {
      stop(std::current_exception());
    }
  }

  void check(const XmlElement& element) {
    if (element.is_root()) {
      const std::string_view type = element.text("type").empty() ? element.name() : element.text("type");
      if (!type.ends_with(kind_)) {
        throw Error("this is not an OpenMM {}: its type is '{}'", kind_, printable(type, 80));
      }
    }
    if (path_.size() > kDeepest) {
      throw Error("elements are nested deeper than the limit of {}", kDeepest);
    }
    count_name(element.name());
    for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
      count_name(pair[0]);
      if (std::string_view(pair[0]) != "name" && !std::isfinite(to_number(pair[1]).value_or(0))) {
        throw Error("<{}> has {}=\"{}\", which is not a finite number", printable(element.name(), 80),
                    printable(pair[0], 80), printable(pair[1], 80));
      }
    }
  }

  void count_name(std::string_view name) {
    constexpr std::size_t kOverhead = 64;
    if (!names_.contains(name)) {
      names_.emplace(name);
      name_bytes_ += name.size() + kOverhead;
      if (name_bytes_ > kRoomForNames) {
        throw Error("there are too many different element and attribute names");
      }
    }
  }

  void refuse(std::string_view cause) {
    stop(std::make_exception_ptr(Error("{}:{}: {}", what_, XML_GetCurrentLineNumber(parser_.get()), cause)));
  }

  void stop(std::exception_ptr failure) {
    if (!std::exchange(stopped_, true)) {
      failure_ = std::move(failure);
      XML_StopParser(parser_.get(), XML_FALSE);
    }
  }

  const std::string& what_;
  std::string_view kind_;
  const std::function<Reading(const XmlElement&)>& visit_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_;
  std::vector<std::string> path_;
  std::set<std::string, std::less<>> names_;
  std::size_t name_bytes_ = 0;
  bool stopped_ = false;
  std::exception_ptr failure_;
};

}  // namespace

std::string_view XmlElement::text(std::string_view attribute) const {
  for (const char** pair = attributes; *pair != nullptr; pair += 2) {
    if (attribute == pair[0]) {
      return pair[1];
    }
  }
  return "";
}

std::optional<double> XmlElement::find(std::string_view attribute) const {
  return XmlStream::to_number(text(attribute));
}

double XmlElement::number(std::string_view attribute) const {
  if (const std::optional<double> value = find(attribute)) {
    return *value;
  }
  throw Error("<{}> has no number '{}'", printable(name(), 80), attribute);
}

void stream_xml(const archive::Member& file, std::string_view kind,
                const std::function<Reading(const XmlElement&)>& visit) {
  ContentReader bytes(file.content);
  archive::Decompressor text(bytes, archive::compression_of(file.path), file.path);
  XmlStream(file.path, kind, visit).read(text);
}

}  // namespace pleat::server
