#pragma once

#include <filesystem>
#include <string>

#include "common/spelling.h"

// Commands for the user to paste into a shell.
namespace hfta::tuner {

// In the environment of a program that has handed over to Python: how the user had called it.
inline constexpr const char* kCalledAsVariable = "HFTA_CALLED_AS";

// One word, whatever it holds. Only text with control characters needs more than POSIX's quotes: it gets bash's $'...'.
[[nodiscard]] std::string shell_word(const std::string& text);

// "hfta-tune COMMAND NAME", with the program as it was called, --db if it is needed, and `flags`, each of which starts
// with a space.
[[nodiscard]] std::string command_line(const std::string& command, const std::string& sweep_name,
                                       const std::filesystem::path& database, const std::string& flags = "");

// Options as flags, for messages.
[[nodiscard]] Spelling command_line_spelling();

}  // namespace hfta::tuner
