// Reads one of OpenMM's serialised objects an element at a time, in bounded memory.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/archive/tar.h"

namespace pleat::server {

struct XmlElement {
  /// From the root down to this element.
  const std::vector<std::string>& path;
  /// Names and values in turn, then null.
  const char** attributes;

  const std::string& name() const { return path.back(); }
  bool is_root() const { return path.size() == 1; }
  bool is_item_of(std::string_view list) const { return path.size() == 3 && path[1] == list; }

  /// Empty if there is no such attribute.
  std::string_view text(std::string_view attribute) const;
  /// Nothing unless the attribute is there and is a number.
  std::optional<double> find(std::string_view attribute) const;
  /// Throws unless it is.
  double number(std::string_view attribute) const;
};

enum class Reading { kGoOn, kEnough };

/// The file is plain, bzip2 or gzip, as its path says, and its root's type must end with `kind`. Throws an
/// Error, "PATH:LINE: cause", on broken XML, a number that is not finite, or an Error from `visit`.
void stream_xml(const archive::Member& file, std::string_view kind,
                const std::function<Reading(const XmlElement&)>& visit);

}  // namespace pleat::server
