#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "tuner/cli/program.h"
#include "tuner/input/error.h"

namespace {

namespace fs = std::filesystem;

// This program links no Python. So for a model in Python it becomes `python -m hfta`, with the same arguments.
[[noreturn]] void hand_over_to_python(int argc, char** argv) {
  const std::string python = HFTA_PYTHON;
  if (python.empty()) {
    throw hfta::tuner::InputError(
        "the model is in Python, but this program was built without the Python package.\n"
        "Install that, and use `python -m hfta` in place of `hfta-tune`.");
  }
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  const bool is_installed = !fs::exists(here / "python/hfta");
  std::string path = (here / (is_installed ? HFTA_INSTALLED_PYTHON : "python")).string();
  if (const char* others = std::getenv("PYTHONPATH")) path += std::string(":") + others;
  setenv("PYTHONPATH", path.c_str(), /*overwrite=*/1);

  std::vector<const char*> words = {python.c_str(), "-m", "hfta"};
  words.insert(words.end(), argv + 1, argv + argc + 1);  // With the null that ends them.
  execv(python.c_str(), const_cast<char* const*>(words.data()));
  throw std::runtime_error("the model is in Python, but " + python + " cannot be run: " + std::strerror(errno) + ".");
}

}  // namespace

int main(int argc, char** argv) {
  return hfta::tuner::run_program(argc, argv, [&](const fs::path&, const std::string&) -> hfta::tuner::OwnModel {
    hand_over_to_python(argc, argv);
  });
}
