#pragma once

#include <cstdint>
#include <string>

namespace hfta::storage {

class Connection;

// The version that this build writes. It reads every earlier one.
[[nodiscard]] int64_t schema_version();

// The version in the file, or 0 if the file is empty. Throws Refusal, without changing the file, if it is not ours or
// is too new. `name` stands for the file in messages.
[[nodiscard]] int64_t check_schema(Connection& connection, const std::string& name);

// Brings an empty or older file up to date, in one transaction.
void upgrade_schema(Connection& connection);

}  // namespace hfta::storage
