#pragma once

#include <filesystem>

// Who may use a database, and the files that go with it.
namespace hfta::storage {

// Whether this process may write the file, and make the log in its folder.
[[nodiscard]] bool may_write(const std::filesystem::path& database);

// Whether a -wal file that this process created would belong to the database's owner. SQLite sees to that for root.
[[nodiscard]] bool acts_for_owner(const std::filesystem::path& database);

// Removes an empty log, and its index, that this process cannot write: a reader such as another user's SQL shell
// leaves those. Throws Refusal, naming the files, if they hold something or cannot be removed.
void remove_readers_log(const std::filesystem::path& database);

// Makes the folder if it is missing. Then removes, from it and its contents, any permission that the database does not
// give its group and others. Throws Error if it cannot be made.
void make_folder_as_private_as(const std::filesystem::path& database, const std::filesystem::path& folder);

}  // namespace hfta::storage
