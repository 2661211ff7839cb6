#include "tuner/cli/command_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>

#include "tuner/base/text_table.h"
#include "tuner/study/options.h"

namespace hfta::tuner {
namespace {

bool needs_no_quotes(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == '/'; }

// build/hfta-tune is not on the PATH, and a program with its own model has its own name. Python's would not do.
std::string program_word() {
  if (!std::string_view(program_invocation_short_name).starts_with("python"))
    return shell_word(program_invocation_name);
  const char* called_as = std::getenv(kCalledAsVariable);
  return called_as != nullptr ? shell_word(called_as) : "hfta-tune";
}

}  // namespace

std::string shell_word(const std::string& text) {
  if (!text.empty() && std::ranges::all_of(text, needs_no_quotes)) return text;
  std::string quoted;
  if (printable(text) == text) {
    for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
    return "'" + quoted + "'";
  }
  for (const char c : text) {
    quoted += needs_no_quotes(c) ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return "$'" + quoted + "'";
}

std::string command_line(const std::string& command, const std::string& sweep_name,
                         const std::filesystem::path& database, const std::string& flags) {
  const std::string options = (database == kDefaultDatabase ? "" : " --db " + shell_word(database.string())) + flags;
  const std::string name = " " + shell_word(sweep_name);
  return program_word() + " " + command + (sweep_name.starts_with('-') ? options + " --" + name : name + options);
}

Spelling command_line_spelling() {
  static constexpr auto flag = [](const std::string& name) {
    std::string text = "--" + name;
    std::ranges::replace(text, '_', '-');
    return text;
  };
  return {.option = [](const std::string& name,
                       const std::string& value) { return value.empty() ? flag(name) : flag(name) + " " + value; },
          .flag = flag,
          .override = [](const std::string& change) { return "--set " + change; }};
}

}  // namespace hfta::tuner
