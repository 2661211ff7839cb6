#include "tuner/base/unicode.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <optional>

namespace hfta::tuner {
namespace {

constexpr size_t kMostComposedBytes = 1024;  // Ordering a run of accents takes quadratic time.

// Nothing if the text is ASCII, too long or invalid.
std::optional<std::string> compose(std::string_view text, int more_options) {
  if (text.size() > kMostComposedBytes || std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; })) {
    return std::nullopt;
  }
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | more_options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) return std::nullopt;
  return std::string(bytes, bytes + size);
}

}  // namespace

std::string composed(std::string_view text) {
  std::optional<std::string> result = compose(text, 0);
  return result ? std::move(*result) : std::string(text);
}

std::string caseless(std::string_view text) {
  std::optional<std::string> result = compose(text, UTF8PROC_CASEFOLD);
  return result ? std::move(*result) : lower_case(std::string(text));
}

}  // namespace hfta::tuner
