#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace hfta::tuner {

// The fewest insertions, deletions, substitutions and swaps of neighbours that turn one into the other.
[[nodiscard]] size_t edit_distance(std::string_view a, std::string_view b);

// The valid name that `name` is most likely a typo for, if any is close. Letter case is ignored, and "-", "_" and a
// space count as equal. Ties go to the earlier name.
[[nodiscard]] std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> valid);

// `Did you mean "weight_decay"? ` with its trailing space, so that another sentence can follow; or "" if none is close.
[[nodiscard]] std::string did_you_mean(std::string_view name, std::span<const std::string> valid);

// For a message: a long text is cut, and ends in "...".
[[nodiscard]] std::string shortened(const std::string& text);

// A user's text for a message: in quotes, shortened, and with control characters escaped.
[[nodiscard]] std::string in_quotes(std::string_view text);

// "a, b, c" for a message. A long list ends in "and 40 more".
[[nodiscard]] std::string list_names(std::span<const std::string> names, size_t most = 24);

}  // namespace hfta::tuner
