#pragma once

#include <functional>
#include <string>

namespace hfta::tuner {

// Throws InputError if the YAML is nested too deeply, or would be too large with its aliases expanded. It builds no
// tree, so it takes little memory. Mistakes of syntax are left for the real reading to explain.
void check_yaml_limits(const std::string& text, const std::function<std::string(int)>& place);

// The parser makes empty documents without end out of a stray comma or bracket.
inline constexpr int kMostDocuments = 100;

}  // namespace hfta::tuner
