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
#include "tuner/data/table/table_file.h"

namespace {

namespace fs = std::filesystem;

// A plain string, in which conda can put another prefix.
const char* const kPython = HFTA_PYTHON;

// This program links no Python. So for a model in Python, or a TPU, it becomes `python -m hfta`, with the same
// arguments. It returns only if that fails.
void become_python(int argc, char** argv) {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  const bool is_installed = !fs::exists(here / "python/hfta");
  std::string path = (here / (is_installed ? HFTA_INSTALLED_PYTHON : "python")).string();
  if (const char* others = std::getenv("PYTHONPATH")) path += std::string(":") + others;
  setenv("PYTHONPATH", path.c_str(), /*overwrite=*/1);
  setenv(hfta::tuner::kCalledAsVariable, argv[0], /*overwrite=*/1);

  std::vector<const char*> words = {kPython, "-m", "hfta"};
  words.insert(words.end(), argv + 1, argv + argc + 1);  // With the null that ends them.
  execv(kPython, const_cast<char* const*>(words.data()));
}

[[noreturn]] void hand_model_to_python(int argc, char** argv) {
  if (*kPython == '\0') {
    throw hfta::tuner::InputError(
        "the model is in Python, but this program was built without the Python package.\n"
        "Install that, and use `python -m hfta` in place of `hfta-tune`.");
  }
  become_python(argc, argv);
  throw std::runtime_error(
      fmt::format("the model is in Python, but {} cannot be run: {}.", kPython, std::strerror(errno)));
}

// torch-tpu registers that device as Python imports PyTorch.
bool asks_for_tpu(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i - 1] == std::string("--device") ? std::string("--device=") + argv[i] : argv[i];
    if (flag.starts_with("--device=tpu")) return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  if (*kPython != '\0') {
    hfta::tuner::python_program = kPython;
    if (asks_for_tpu(argc, argv)) become_python(argc, argv);
  }
  const auto load = [&](const fs::path&, const std::string&) -> hfta::tuner::OwnModel {
    hand_model_to_python(argc, argv);
  };
  const int status = hfta::tuner::run_program(argc, argv, {.load_model = load});
  // LibTorch takes a tenth of a second to destroy its tables of operators, and nothing of ours is left to destroy.
  std::fflush(nullptr);
  std::_Exit(status);
}
