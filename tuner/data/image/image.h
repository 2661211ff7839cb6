#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <memory>

#include "tuner/data/image/decoder.h"

namespace hfta::tuner {

// A PNG or JPEG file, whatever its name, as a viewer shows it: turned as its EXIF data says, and on white.
class Image {
 public:
  // Reads only the header. Throws InputError, starting with the path, for a file that is missing, damaged, of another
  // format or too large.
  explicit Image(const std::filesystem::path& path);
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  // With the height and width that it has once it is turned.
  [[nodiscard]] PixelLayout layout() const;
  // Of the file's bytes.
  [[nodiscard]] uint64_t checksum() const;

  // [height, width, colours] of uint8, or of float32 up to 65,535 if it has 16 bits. A `side` above 0 resizes it to
  // that square. Call it at most once. Throws InputError for a file that is cut short or damaged.
  [[nodiscard]] at::Tensor decode(int64_t side);

 private:
  SharedBytes file_;
  std::unique_ptr<Decoder> decoder_;
  uint64_t orientation_;  // EXIF's, from 1 to 8.
};

}  // namespace hfta::tuner
