// OpenMM's XML as the nodes that it makes its objects from.
#pragma once

#include <string_view>

#include <openmm/serialization/SerializationNode.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/text.h"

namespace pleat::core {

using Node = OpenMM::SerializationNode;

/// `kind` is what the root's type must end in. Throws an Error that names the file and the line.
Node read_nodes(const fs::path& file, std::string_view kind);
void write_nodes(Sink& output, const Node& root);
/// Writes bzip2, atomically.
void write_nodes(const fs::path& file, const Node& root);

/// Null if there is none.
const Node* find_child(const Node& parent, std::string_view name);
/// An empty node if there is none.
Node take_child(Node& parent, std::string_view name);

template <typename Object>
Node encode_object(const std::string& name, const Object& object) {
  return std::move(Node().createChildNode(name, &object));
}

template <typename Object>
std::unique_ptr<Object> decode_object(const Node& root, const fs::path& file) {
  try {
    return std::unique_ptr<Object>(root.decodeObject<Object>());
  } catch (const OpenMM::OpenMMException& error) {
    throw Error("OpenMM cannot read {}: {}", file.filename().string(), printable(error.what(), 500));
  }
}

}  // namespace pleat::core
