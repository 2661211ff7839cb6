#pragma once

#include <stdexcept>

namespace hfta::storage {

// Reading or writing failed, as on a full disk. What was committed before is intact.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The request cannot be met, and nothing was changed: the file is missing or is not ours, no sweep has that name, or
// another process is writing the sweep. The message names the cause and the fix.
class Refusal : public Error {
 public:
  using Error::Error;
};

}  // namespace hfta::storage
