#include <zlib.h>

#include <algorithm>

#include "tuner/data/image/arrays.h"
#include "tuner/data/image/decoder.h"
#include "tuner/sweep/file_names.h"

namespace hfta::tuner {
namespace {

// Unpacked, if it is gzipped.
std::string start_of_file(const std::filesystem::path& path) {
  std::string start(4096, '\0');
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return "";
  start.resize(std::max(0, gzread(file, start.data(), start.size())));
  gzclose(file);
  return start;
}

}  // namespace

FileKind kind_of_file(const std::filesystem::path& path) {
  std::error_code is_missing;
  if (std::filesystem::is_directory(path, is_missing)) return FileKind::kFolder;
  if (!std::filesystem::is_regular_file(path, is_missing)) return FileKind::kOther;
  const SharedBytes start = share_bytes(path.string(), start_of_file(path));
  const std::string type = file_type(path);
  if (is_zip(start)) {
    return type == ".npz" || start.view.find(".npy") != std::string::npos ? FileKind::kArchive : FileKind::kOther;
  }
  if (is_npy(start) || (is_idx(start) && type != ".bin")) return FileKind::kArray;
  if (is_png(start) || is_jpeg(start)) return FileKind::kImage;
  if (is_named_as_table(path)) return FileKind::kTable;
  if (start.look_like_text()) return FileKind::kText;
  if (type == ".bin") return FileKind::kCifar;
  // A damaged file is best explained by the reader that its name asks for.
  if (type == ".npz") return FileKind::kArchive;
  return type == ".npy" || path.filename().string().find("-ubyte") != std::string::npos ? FileKind::kArray
                                                                                        : FileKind::kOther;
}

}  // namespace hfta::tuner
