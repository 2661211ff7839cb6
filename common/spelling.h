#pragma once

#include <string>

// A message names a setting, and the client that the user is running spells it: `--extend` on the command line, and
// `extend=True` in Python. A message is spelled as it is made and never rewritten, so users' own text in it is safe.
namespace hfta {

// The defaults are for a program that calls the library and sets no spelling.
struct Spelling {
  using Text = const std::string&;

  // An option such as "memory" or "retry_failed". With an empty value, only its name.
  std::string (*option)(Text name, Text value) = [](Text name, Text value) {
    return value.empty() ? "`" + name + "`" : name + "=" + value;
  };
  // An option that is switched on.
  std::string (*flag)(Text name) = [](Text name) { return name + "=true"; };
  // A change to the sweep file, given as KEY=VALUE.
  std::string (*override)(Text change) = [](Text change) { return "the override " + change; };
  // Something to do, by its name on the command line, such as "resume".
  std::string (*command)(Text words) = [](Text words) { return "`hfta-tune " + words + "`"; };
};

// Of the whole process. A client sets it before it calls the engine, and not while the engine runs.
inline Spelling spelling;

[[nodiscard]] inline std::string spell(const std::string& option, const std::string& value = "") {
  return spelling.option(option, value);
}

}  // namespace hfta
