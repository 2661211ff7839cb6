#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tuner/data/image/shared_bytes.h"

struct zip;
struct zip_source;

namespace hfta::tuner {

[[nodiscard]] bool is_zip(const SharedBytes& file);

// Reads a zip archive with libzip. Damage is an InputError. Use it, and its copies, from one thread at a time.
class ZipArchive {
 public:
  explicit ZipArchive(SharedBytes file);

  // Of its members, by index.
  [[nodiscard]] std::vector<std::string> names() const;
  // Verifies the member's checksum. One that is not compressed shares the archive's bytes, which may be memory-mapped.
  [[nodiscard]] SharedBytes read(uint64_t index) const;

 private:
  SharedBytes file_;
  zip_source* source_;  // `archive_` owns it.
  std::shared_ptr<zip> archive_;
};

}  // namespace hfta::tuner
