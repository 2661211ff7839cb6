#include <fmt/format.h>
#include <png.h>

#include <array>
#include <cstdio>
#include <new>

#include "tuner/data/image/decoder.h"

namespace hfta::tuner {
namespace {

class PngDecoder : public Decoder {
 public:
  explicit PngDecoder(const SharedBytes& file)
      : file_(file), stream_(fmemopen(const_cast<char*>(file.view.data()), file.view.size(), "rb"), std::fclose) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr || !stream_) throw std::bad_alloc();
    catch_errors([&] {
      png_init_io(png_, stream_.get());
      png_read_info(png_, info_);
      png_set_expand(png_);  // Palettes, samples of under 8 bits and transparent colours.
      png_set_swap(png_);
      passes_ = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
  }

  [[nodiscard]] PixelLayout layout() const override {
    return {.height = png_get_image_height(png_, info_),
            .width = png_get_image_width(png_, info_),
            .has_colour = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0,
            .has_alpha = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0,
            .has_16_bits = png_get_bit_depth(png_, info_) == 16};
  }

  [[nodiscard]] std::string_view exif() const override {
    png_uint_32 size = 0;
    png_bytep bytes = nullptr;
    png_get_eXIf_1(png_, info_, &size, &bytes);
    return {reinterpret_cast<const char*>(bytes), size};
  }

  void decode(void* pixels) override {
    const int64_t height = layout().height;
    catch_errors([&] {
      for (int64_t line = 0; line < passes_ * height; ++line) {
        png_read_row(png_, static_cast<png_bytep>(pixels) + line % height * png_get_rowbytes(png_, info_), nullptr);
      }
    });
  }

 private:
  // libpng jumps out of `calls` at an error, so they may hold nothing that has a destructor.
  template <typename Calls>
  void catch_errors(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) == 0) return calls();
    if (std::feof(stream_.get()) != 0) file_.fail_as_cut_short();
    file_.fail(fmt::format("this PNG image is damaged: {}.\nCopy it again, or remove it.", error_.data()));
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& error = static_cast<PngDecoder*>(png_get_error_ptr(png))->error_;
    std::snprintf(error.data(), error.size(), "%s", message);
    png_longjmp(png, 1);
  }

  const SharedBytes& file_;
  std::unique_ptr<FILE, int (*)(FILE*)> stream_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  int64_t passes_ = 1;  // Over the lines. An interlaced image has seven.
  std::array<char, 200> error_{};
};

}  // namespace

bool is_png(const SharedBytes& file) { return file.view.starts_with("\x89PNG"); }

std::unique_ptr<Decoder> open_png(const SharedBytes& file) {
  auto decoder = std::make_unique<PngDecoder>(file);
  decoder->read_header();
  return decoder;
}

}  // namespace hfta::tuner
