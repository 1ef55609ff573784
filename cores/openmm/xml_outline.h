#pragma once

#include <string>
#include <string_view>

namespace pleat::core {

/// The `type` attribute of the root element. Throws, naming `what`, unless every element is closed and the
/// nesting is shallow. OpenMM checks none of this: it reads a cut file as a smaller system, recurses without
/// limit, and casts whatever it finds to the type that was asked for.
std::string root_type(std::string_view xml, std::string_view what);

}  // namespace pleat::core
