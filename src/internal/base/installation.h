#pragma once

#include <filesystem>
#include <string_view>

namespace graftwork {

/// A file that is installed with the library: beside the program or shared library that holds this
/// code, or in a `bin` beside that or its folder. If there is none, where it should have been.
std::filesystem::path find_installed(std::string_view name);

}  // namespace graftwork
