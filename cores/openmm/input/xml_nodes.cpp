#include "xml_nodes.h"

#include <algorithm>

#include "pleat/base/limits.h"
#include "pleat/contracts/unitfile/xml.h"

namespace pleat::core {
namespace {

void write_node(unitfile::XmlWriter& writer, const Node& node, std::size_t depth) {
  writer.open(depth, node.getName());
  for (const auto& [name, value] : node.getProperties()) {
    writer.attribute(name, value);
  }
  for (const Node& child : node.getChildren()) {
    write_node(writer, child, depth + 1);
  }
}

}  // namespace

Node read_nodes(const fs::path& file, std::string_view kind) {
  Node top;
  std::vector<Node*> open{&top};
  unitfile::read_xml(file, {file.filename().string(), kind, limits::kXmlBytes},
                     [&](const unitfile::XmlElement& element) {
                       open.resize(element.path.size());
                       open.push_back(&open.back()->createChildNode(element.name()));
                       for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
                         open.back()->setStringProperty(pair[0], pair[1]);
                       }
                     });
  return std::move(top.getChildren().front());
}

void write_nodes(Sink& output, const Node& root) {
  unitfile::XmlWriter writer(output);
  write_node(writer, root, 0);
  writer.finish();
}

void write_nodes(const fs::path& file, const Node& root) {
  AtomicFile output(file);
  archive::Compressor compressor(output, archive::Compression::kBzip2);
  write_nodes(compressor, root);
  compressor.finish();
  output.commit();
}

const Node* find_child(const Node& parent, std::string_view name) {
  const auto found = std::ranges::find(parent.getChildren(), name, &Node::getName);
  return found != parent.getChildren().end() ? &*found : nullptr;
}

Node take_child(Node& parent, std::string_view name) {
  std::vector<Node>& children = parent.getChildren();
  Node taken;
  if (const auto found = std::ranges::find(children, name, &Node::getName); found != children.end()) {
    taken = std::move(*found);
    children.erase(found);
  }
  return taken;
}

}  // namespace pleat::core
