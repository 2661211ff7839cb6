#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "search/value.h"

namespace hfta::tuner {

// Batches that a client makes itself, such as those of a DataLoader. Thread-safe.
struct Loader {
  int64_t steps_per_epoch = 0;
  // A few batches, on the host, of each shape that is common enough to get a graph. The usual shape is first.
  std::vector<std::vector<std::vector<at::Tensor>>> shapes;
  std::vector<at::Tensor> sample;  // Its first batch.
  std::string fingerprint;
  // By its place among the batches of all epochs, on the host. Throws LoaderError.
  std::function<std::vector<at::Tensor>(int64_t position)> at;

  [[nodiscard]] int64_t usual_rows() const { return shapes[0][0][0].size(0); }
};

// No trial is to blame for it.
class LoaderError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// From the arguments that decide its batches. Equal ones give the same loader. Thread-safe.
using LoaderOf = std::function<std::shared_ptr<const Loader>(const search::Params& arguments)>;

}  // namespace hfta::tuner
