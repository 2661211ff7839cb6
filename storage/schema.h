#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hfta::storage {

class Connection;

// SQL scripts. The first takes a file from version 3, that of the first release, to version 4, and so on.
using Migrations = std::vector<std::string>;
[[nodiscard]] Migrations migrations();

// The version that this build writes. It reads every one since the first release.
[[nodiscard]] int64_t schema_version();

// The version in the file, or 0 if the file is empty. Throws Refusal, without changing the file, if it is not ours,
// is too new or is older than the first release. `name` stands for the file in messages.
[[nodiscard]] int64_t check_schema(Connection& connection, const std::string& name);

// Brings an empty or older file up to date, in one transaction.
void upgrade_schema(Connection& connection, const Migrations& scripts = migrations());

}  // namespace hfta::storage
