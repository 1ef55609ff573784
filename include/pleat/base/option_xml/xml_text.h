// XML as people save and type it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <pugixml.hpp>

namespace pleat::config {

/// A parsed file, with its comments and blanks, so that it can be written back.
class XmlText {
 public:
  /// Throws an Error of the form "NAME:LINE: cause".
  XmlText(std::string_view bytes, std::string_view file_name);

  pugi::xml_node root() const { return document_.document_element(); }
  const std::string& file_name() const { return file_name_; }
  int line_of(const pugi::xml_node& node) const;
  /// "NAME:LINE"
  std::string place_of(const pugi::xml_node& node) const;

  /// As UTF-8, with the line ends and the kind of quotes that it had.
  std::string to_bytes();

 private:
  int line_at(std::ptrdiff_t offset) const;

  std::string file_name_;
  std::vector<std::ptrdiff_t> line_ends_;
  bool crlf_ = false;
  bool double_quotes_ = false;
  pugi::xml_document document_;
};

/// The text of a file in UTF-8 or UTF-16, without its byte order mark. Throws an Error as XmlText does.
std::string to_utf8(std::string_view bytes, std::string_view file_name);

/// Both ignore letter case.
bool is_named(const pugi::xml_node& node, std::string_view name);
pugi::xml_attribute attribute(const pugi::xml_node& node, std::string_view name);
/// Also removes the no-break and zero-width spaces that come along from a web page.
std::string trim_pasted(std::string_view text);

}  // namespace pleat::config
