#pragma once

#include <CLI/CLI.hpp>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/study/options.h"

// Flags that several commands have.
namespace hfta::tuner {

// The value of a flag, which CLI11 must leave as text: it would read 010 as eight. Throws InputError. `other` is what
// else the flag takes, as in "auto or ".
[[nodiscard]] inline int64_t flag_number(const std::string& flag, const std::string& text, int64_t least,
                                         std::optional<int64_t> most = std::nullopt, const std::string& other = "") {
  const std::optional<int64_t> number = whole_number(text);
  if (number && *number >= least && *number <= most.value_or(*number)) return *number;
  throw InputError(flag + ": expected " + other + "a whole number from " + std::to_string(least) +
                   (most ? " to " + std::to_string(*most) : "") + ", not \"" + text + "\".");
}

template <class Number>
CLI::Option* add_number(CLI::App& command, const char* flag, Number& number, const char* help, int64_t least,
                        std::optional<int64_t> most = std::nullopt) {
  const auto set = [=, &number](const std::string& text) { number = flag_number(flag, text, least, most); };
  return command.add_option_function<std::string>(flag, set, help)->type_name("N");
}

// One that may be given many times, with one value each.
inline void add_list(CLI::App& command, const char* flag, std::vector<std::string>& values, const char* type,
                     const char* help) {
  command.add_option(flag, values, help)->type_name(type)->allow_extra_args(false)->take_all();
}

inline void add_name(CLI::App& command, std::optional<std::string>& name) {
  command.add_option("NAME", name, "The sweep; default: the newest")->type_name("");
}

inline void add_database(CLI::App& command, StudyOptions& options) {
  const auto set = [&options](const std::string& path) { options.database = path; };
  command.add_option_function<std::string>("--db", set, std::string("The database; default: ") + kDefaultDatabase)
      ->type_name("PATH");
}

}  // namespace hfta::tuner
