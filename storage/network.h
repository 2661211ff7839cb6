#pragma once

#include <filesystem>
#include <istream>

namespace hfta::storage {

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
