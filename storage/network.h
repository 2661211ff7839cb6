#pragma once

#include <filesystem>
#include <istream>

namespace hfta::storage {

// Whether other machines may see this file, whose path is absolute with links resolved. It need not exist.
// HFTA_NETWORK_FS=1 in the environment says that they may, and 0 that they cannot.
[[nodiscard]] bool is_on_network(const std::filesystem::path& path);

// The same by the type of its file system alone, in a table like /proc/self/mountinfo.
[[nodiscard]] bool is_on_network(const std::filesystem::path& path, std::istream& mounts);

// Whether other machines may see the file but not our locks on it, as under NFS's `nolock`.
// HFTA_NETWORK_FS=nolock says so, and any other value that they do see them.
[[nodiscard]] bool has_local_locks(const std::filesystem::path& path);
[[nodiscard]] bool has_local_locks(const std::filesystem::path& path, std::istream& mounts);

}  // namespace hfta::storage
