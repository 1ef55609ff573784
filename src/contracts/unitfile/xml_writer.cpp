#include "pleat/base/limits.h"
#include "pleat/contracts/unitfile/xml.h"

namespace pleat::unitfile {

XmlWriter::XmlWriter(Sink& output) : output_(output), buffer_("<?xml version=\"1.0\" ?>\n") {}

void XmlWriter::open(std::size_t depth, std::string_view name) {
  close_to(depth);
  if (std::exchange(in_tag_, true)) {
    buffer_ += ">\n";
  }
  buffer_.append(depth, '\t').append("<").append(name);
  open_.emplace_back(name);
  if (buffer_.size() > limits::kMiB) {
    output_.write(std::exchange(buffer_, {}));
  }
}

void XmlWriter::attribute(std::string_view name, std::string_view value) {
  buffer_.append(" ").append(name).append("=\"");
  for (const char letter : value) {
    switch (letter) {
      case '<':
        buffer_ += "&lt;";
        break;
      case '>':
        buffer_ += "&gt;";
        break;
      case '&':
        buffer_ += "&amp;";
        break;
      case '"':
        buffer_ += "&quot;";
        break;
      default:
        buffer_ += letter;
    }
  }
  buffer_ += '"';
}

void XmlWriter::copy(const XmlElement& element) {
  open(element.path.size() - 1, element.name());
  for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
    attribute(pair[0], pair[1]);
  }
}

void XmlWriter::finish() {
  close_to(0);
  output_.write(std::exchange(buffer_, {}));
}

void XmlWriter::close_to(std::size_t depth) {
  for (; open_.size() > depth; open_.pop_back()) {
    if (std::exchange(in_tag_, false)) {
      buffer_ += "/>\n";
    } else {
      buffer_.append(open_.size() - 1, '\t').append("</").append(open_.back()).append(">\n");
    }
  }
}

}  // namespace pleat::unitfile
