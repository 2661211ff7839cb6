#pragma once

#include <filesystem>
#include <istream>

// Which users and machines may use a database, and the files that go with it.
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

// What other machines may see of a file.
struct Sharing {
  bool is_on_network = false;    // They may see the file.
  bool has_local_locks = false;  // They may see it but not our locks on it, as under NFS's `nolock`.
};

// The path is absolute with links resolved, and need not exist. HFTA_NETWORK_FS in the environment decides if it is
// set: 0 says that they see nothing, 1 that they see both, and `nolock` that they see only the file.
[[nodiscard]] Sharing sharing_of(const std::filesystem::path& path);

// The same by its file system alone, in a table like /proc/self/mountinfo.
[[nodiscard]] Sharing sharing_of(const std::filesystem::path& path, std::istream& mounts);

}  // namespace hfta::storage
