#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "tuner/base/error.h"
#include "tuner/cli/command_lines.h"
#include "tuner/cli/program.h"

namespace {

namespace fs = std::filesystem;

// This program links no Python. So for a model in Python it becomes `python -m hfta`, with the same arguments.
[[noreturn]] void hand_over_to_python(int argc, char** argv) {
  const char* python = HFTA_PYTHON;  // A plain string, in which conda can put another prefix.
  if (*python == '\0') {
    throw hfta::tuner::InputError(
        "the model is in Python, but this program was built without the Python package.\n"
        "Install that, and use `python -m hfta` in place of `hfta-tune`.");
  }
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  const bool is_installed = !fs::exists(here / "python/hfta");
  std::string path = (here / (is_installed ? HFTA_INSTALLED_PYTHON : "python")).string();
  if (const char* others = std::getenv("PYTHONPATH")) path += std::string(":") + others;
  setenv("PYTHONPATH", path.c_str(), /*overwrite=*/1);
  setenv(hfta::tuner::kCalledAsVariable, argv[0], /*overwrite=*/1);

  std::vector<const char*> words = {python, "-m", "hfta"};
  words.insert(words.end(), argv + 1, argv + argc + 1);  // With the null that ends them.
  execv(python, const_cast<char* const*>(words.data()));
  throw std::runtime_error(
      fmt::format("the model is in Python, but {} cannot be run: {}.", python, std::strerror(errno)));
}

}  // namespace

int main(int argc, char** argv) {
  const auto load = [&](const fs::path&, const std::string&) -> hfta::tuner::OwnModel {
    hand_over_to_python(argc, argv);
  };
  const int status = hfta::tuner::run_program(argc, argv, {.load_model = load});
  // LibTorch takes a tenth of a second to destroy its tables of operators, and nothing of ours is left to destroy.
  std::fflush(nullptr);
  std::_Exit(status);
}
