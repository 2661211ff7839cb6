#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tuner/data/image/shared_bytes.h"

// As much of the zip format as NumPy writes, ZIP64 included. Unlike the zip libraries, it leaves a member that is not
// compressed where it lies in a mapped file. Both functions throw InputError for an archive that is damaged.
namespace hfta::tuner {

struct ZipMember {
  std::string name;
  bool encrypted = false;
  uint64_t method = 0;
  uint64_t crc32 = 0;
  uint64_t size = 0;
  uint64_t packed_size = 0;
  uint64_t offset = 0;  // Of its local header.
};

[[nodiscard]] bool is_zip(const SharedBytes& file);
[[nodiscard]] std::vector<ZipMember> list_zip(const SharedBytes& file);

// Its checksum is checked.
[[nodiscard]] SharedBytes unzip(const SharedBytes& file, const ZipMember& member);

}  // namespace hfta::tuner
