#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "tuner/data/image/shared_bytes.h"

namespace hfta::tuner {

// How an image's pixels come out of its decoder: [height, width, channels], as the file has them.
struct PixelLayout {
  int64_t height = 0, width = 0;
  bool has_colour = false;  // Red, green and blue, or else grey.
  bool has_alpha = false;   // As one more channel.
  bool has_16_bits = false;

  [[nodiscard]] int64_t colours() const { return has_colour ? 3 : 1; }
  [[nodiscard]] int64_t channels() const { return colours() + (has_alpha ? 1 : 0); }
};

// An image whose header has been read, in little memory whatever size it claims. The file must outlive it.
class Decoder {
 public:
  virtual ~Decoder() = default;

  [[nodiscard]] virtual PixelLayout layout() const = 0;
  // The TIFF structure of its EXIF data, or nothing. It lasts until `decode`.
  [[nodiscard]] virtual std::string_view exif() const = 0;
  // Call it at most once, with room for the layout. Throws InputError for a file that is cut short or damaged.
  virtual void decode(void* pixels) = 0;
};

[[nodiscard]] bool is_png(const SharedBytes& file);
[[nodiscard]] bool is_jpeg(const SharedBytes& file);

// For a file of that format. They throw InputError for a header that is cut short or damaged.
[[nodiscard]] std::unique_ptr<Decoder> open_png(const SharedBytes& file);
[[nodiscard]] std::unique_ptr<Decoder> open_jpeg(const SharedBytes& file);

}  // namespace hfta::tuner
