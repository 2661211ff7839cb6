#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/sweep.h"

// Short ways to write and read sweep files in tests. The file is called s.yaml.
namespace hfta::tuner {

[[nodiscard]] Sweep parse(const std::string& text, const std::vector<std::string>& overrides = {});

// A file whose first parameter, from `parameters`, is on line 4. `rest` holds more top-level keys.
[[nodiscard]] std::string with_data(const std::string& parameters, const std::string& rest = "",
                                    const std::string& method = "random");
[[nodiscard]] std::string without_data(const std::string& parameters, const std::string& method = "random");

// The message that refuses the file, or "accepted".
[[nodiscard]] std::string refusal(const std::string& text, const std::vector<std::string>& overrides = {});

// The first configurations, as JSON.
[[nodiscard]] std::vector<std::string> sample(const Sweep& sweep, int64_t count = 1000);

}  // namespace hfta::tuner
