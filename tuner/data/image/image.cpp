#include "tuner/data/image/image.h"

#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <libexif/exif-data.h>
#include <zlib.h>

#include <limits>

namespace hfta::tuner {
namespace {

// 134 million, which is more than nearly any camera takes. A small file can claim, or unpack to, far more.
constexpr int64_t kMostPixels = int64_t{1} << 27;
constexpr uint64_t kUpright = 1;

std::unique_ptr<Decoder> open_decoder(const SharedBytes& file) {
  if (is_png(file)) return open_png(file);
  if (is_jpeg(file)) return open_jpeg(file);
  file.fail_as_not("a PNG or JPEG image");
}

// Damaged EXIF data is ignored, as viewers do.
uint64_t orientation_in(std::string_view tiff) {
  if (tiff.empty()) return kUpright;
  const std::string bytes = std::string("Exif\0\0", 6).append(tiff);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()), exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return kUpright;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  const uint64_t value =
      entry->format == EXIF_FORMAT_LONG ? exif_get_long(entry->data, order) : exif_get_short(entry->data, order);
  return value >= 1 && value <= 8 ? value : kUpright;
}

bool swaps_axes(uint64_t orientation) { return orientation > 4; }

at::Tensor apply_orientation(at::Tensor pixels, uint64_t orientation) {
  if (swaps_axes(orientation)) pixels = pixels.transpose(0, 1);
  const uint64_t corner = (orientation - 1) % 4;  // Where the first pixel belongs, clockwise from the top left.
  if (corner == 1 || corner == 2) pixels = pixels.flip(1);
  return corner >= 2 ? pixels.flip(0) : pixels;
}

template <typename Sample>
void blend_over_white(const at::Tensor& pixels) {
  constexpr uint64_t kFull = std::numeric_limits<Sample>::max();
  const int64_t colours = pixels.size(2) - 1;
  auto* const first = static_cast<Sample*>(pixels.data_ptr());
  for (Sample* pixel = first; pixel != first + pixels.numel(); pixel += colours + 1) {
    for (int64_t c = 0; c < colours; ++c) pixel[c] = kFull - ((kFull - pixel[c]) * pixel[colours] + kFull / 2) / kFull;
  }
}

}  // namespace

Image::Image(const std::filesystem::path& path)
    : file_(open_bytes(path)), decoder_(open_decoder(file_)), orientation_(orientation_in(decoder_->exif())) {
  if (const PixelLayout shape = layout(); shape.height * shape.width > kMostPixels) {
    file_.fail(fmt::format("its header gives {}x{} pixels, and at most {} million are read.\nShrink it, or remove it.",
                           shape.height, shape.width, kMostPixels / 1'000'000));
  }
}

PixelLayout Image::layout() const {
  PixelLayout shape = decoder_->layout();
  if (swaps_axes(orientation_)) std::swap(shape.height, shape.width);
  return shape;
}

uint64_t Image::checksum() const {
  return file_.view.size() << 32 | crc32_z(0, reinterpret_cast<const Bytef*>(file_.view.data()), file_.view.size());
}

at::Tensor Image::decode(int64_t side) {
  const PixelLayout shape = decoder_->layout();
  at::Tensor pixels =
      at::empty({shape.height, shape.width, shape.channels()}, shape.has_16_bits ? at::kUInt16 : at::kByte);
  decoder_->decode(pixels.data_ptr());
  if (shape.has_alpha) (shape.has_16_bits ? blend_over_white<uint16_t> : blend_over_white<uint8_t>)(pixels);
  pixels = pixels.narrow(2, 0, shape.colours()).to(shape.has_16_bits ? at::kFloat : at::kByte);
  if (side > 0 && (shape.height != side || shape.width != side)) {
    const at::Tensor batch = pixels.unsqueeze(0).permute({0, 3, 1, 2});
    pixels = at::_upsample_bilinear2d_aa(batch, {side, side}, /*align_corners=*/false)[0].permute({1, 2, 0});
  }
  return apply_orientation(pixels, orientation_);
}

}  // namespace hfta::tuner
