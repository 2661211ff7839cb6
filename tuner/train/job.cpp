#include "tuner/train/job.h"

#include <new>

#include "fused/core/errors.h"

namespace hfta::tuner {

int64_t Report::snapshot_bytes() const {
  int64_t bytes = 0;
  for (const RunUpdate& update : updates) bytes += update.snapshot ? update.snapshot->bytes() : 0;
  return bytes;
}

void prepare(Problem& problem, Job& job) {
  job.feed = problem.feed(job.params.front(), job.slots.front().member.run);
  job.fuser = problem.fuser(job.feed, problem.fold(job.feed).validation);
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    job.recipes.push_back(problem.recipe(job.params[slot], job.slots[slot].member.run));
  }
}

std::string describe(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of memory";
  if (dynamic_cast<const fused::ModelError*>(&error) != nullptr) return error.what();
  const std::string line = fused::first_line_of(error);
  // The CUDA allocator's message goes on with advice for Python.
  if (line.starts_with("CUDA out of memory")) return line.substr(0, line.find(". GPU "));
  // That of LibTorch's own CPU allocator starts with the place and the text of a failed assertion.
  const size_t allocator = line.find("can't allocate memory");
  return allocator == std::string::npos ? line : line.substr(allocator);
}

}  // namespace hfta::tuner
