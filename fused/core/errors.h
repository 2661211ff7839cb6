#pragma once

#include <c10/util/Exception.h>

#include <exception>
#include <stdexcept>
#include <string>

namespace hfta::fused {

// An error in a model's own code. Its first line is the cause, and the rest, such as a traceback, is worth keeping.
class ModelError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An exception's message, without LibTorch's stack trace.
[[nodiscard]] inline std::string message_of(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch ? from_torch->what_without_backtrace() : error.what();
}

[[nodiscard]] inline std::string first_line_of(const std::exception& error) {
  const std::string message = message_of(error);
  return message.substr(0, message.find('\n'));
}

// Whether an allocation failed, on the host or on a GPU. That says nothing about the model, and may pass.
[[nodiscard]] bool is_out_of_memory(const std::exception& error);

// For a catch block that would otherwise blame the model or remember the failure. `error` is what it caught.
void rethrow_if_out_of_memory(const std::exception& error);

}  // namespace hfta::fused
