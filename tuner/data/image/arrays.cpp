#include "tuner/data/image/arrays.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>
#include <numeric>

#include "tuner/base/suggest.h"

namespace hfta::tuner {
namespace {

// How the numbers after an array file's header are stored.
struct ArrayLayout {
  uint64_t offset = 0;
  c10::ScalarType type = c10::kByte;
  std::vector<int64_t> shape;
  bool big_endian = false;
  bool column_major = false;
};

const std::map<char, c10::ScalarType> kIdxTypes = {{0x08, c10::kByte}, {0x09, c10::kChar},  {0x0b, c10::kShort},
                                                   {0x0c, c10::kInt},  {0x0d, c10::kFloat}, {0x0e, c10::kDouble}};

const std::map<std::string_view, c10::ScalarType> kNpyTypes = {
    {"b1", c10::kBool},   {"i1", c10::kChar}, {"i2", c10::kShort},  {"i4", c10::kInt},
    {"i8", c10::kLong},   {"u1", c10::kByte}, {"u2", c10::kUInt16}, {"u4", c10::kUInt32},
    {"u8", c10::kUInt64}, {"f2", c10::kHalf}, {"f4", c10::kFloat},  {"f8", c10::kDouble}};

const std::map<char, std::string_view> kOtherNpyKinds = {{'O', "Python objects, as a ragged array does"},
                                                         {'U', "text"},
                                                         {'S', "text"},
                                                         {'c', "complex numbers"},
                                                         {'M', "dates"},
                                                         {'m', "durations"},
                                                         {'f', "long doubles"}};

// The Python dictionary at the start of a .npy file: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class NpyHeader {
 public:
  NpyHeader(const SharedBytes& file, std::string_view text) : file_(file), text_(text) {
    std::erase_if(text_, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
    std::ranges::replace(text_, '"', '\'');
  }

  void read_type(ArrayLayout& layout) const {
    if (value_of("descr").starts_with('[')) refuse("records with named fields");
    std::string_view code = between(value_of("descr"), '\'', '\'');
    layout.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (!kNpyTypes.contains(code)) {
      if (code.empty()) damaged();
      const auto kind = kOtherNpyKinds.find(code.front());
      refuse(kind == kOtherNpyKinds.end() ? fmt::format("elements of type {:?}", code) : std::string(kind->second));
    }
    layout.type = kNpyTypes.at(code);
  }

  [[nodiscard]] bool column_major() const {
    const std::string_view order = value_of("fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False")) damaged();
    return order.starts_with("True");
  }

  [[nodiscard]] std::vector<int64_t> shape() const {
    std::vector<int64_t> sizes;
    for (std::string_view rest = between(value_of("shape"), '(', ')'); !rest.empty();) {
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), sizes.emplace_back());
      if (error != std::errc() || sizes.back() < 0) damaged();
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2 wrote 3L.
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    return sizes;
  }

 private:
  [[noreturn]] void damaged() const { file_.fail("its NumPy header is damaged.\nCopy or save it again."); }

  [[noreturn]] void refuse(std::string_view what) const {
    file_.fail(fmt::format("the array holds {}.\nSave one of plain numbers, such as float32 or int64.", what));
  }

  // With all that follows it.
  [[nodiscard]] std::string_view value_of(std::string_view key) const {
    const std::string quoted = fmt::format("'{}':", key);
    const size_t place = text_.find(quoted);
    if (place == std::string::npos) damaged();
    return std::string_view(text_).substr(place + quoted.size());
  }

  [[nodiscard]] std::string_view between(std::string_view value, char first, char last) const {
    const size_t end = value.find(last, 1);
    if (!value.starts_with(first) || end == std::string_view::npos) damaged();
    return value.substr(1, end - 1);
  }

  const SharedBytes& file_;
  std::string text_;
};

// For a file of that format. This and the next throw InputError for a damaged header, or for elements that are not real
// numbers.
ArrayLayout idx_layout(const SharedBytes& file) {
  const uint64_t axes = file.big_endian(3, 1);
  ArrayLayout layout = {.offset = 4 + 4 * axes, .type = kIdxTypes.at(file.view[2]), .big_endian = true};
  for (uint64_t axis = 0; axis < axes; ++axis) {
    layout.shape.push_back(static_cast<int64_t>(file.big_endian(4 + 4 * axis, 4)));
  }
  return layout;
}

ArrayLayout npy_layout(const SharedBytes& file) {
  const uint64_t version = file.little_endian(6, 1);
  if (version < 1 || version > 3) {
    file.fail(fmt::format("it has version {} of NumPy's format, and 1 to 3 are known.\nSave it again.", version));
  }
  const uint64_t start = version == 1 ? 10 : 12;
  const std::string_view text = file.slice(start, file.little_endian(8, start - 8));
  const NpyHeader header(file, text);
  ArrayLayout layout = {.offset = start + text.size()};
  header.read_type(layout);
  layout.shape = header.shape();
  layout.column_major = header.column_major();
  return layout;
}

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpySuffix = ".npy";
constexpr int64_t kCifarPixels = int64_t{3} * 32 * 32;

// Throws InputError unless the numbers fill the rest of the file exactly.
void check_size(const SharedBytes& file, const ArrayLayout& layout) {
  auto wanted = static_cast<int64_t>(c10::elementSize(layout.type));
  for (const int64_t size : layout.shape) {
    if (__builtin_mul_overflow(wanted, std::max<int64_t>(size, 1), &wanted)) {
      file.fail("its header gives a shape too large for any file.\nCopy or save it again.");
    }
  }
  if (std::ranges::count(layout.shape, 0) > 0) wanted = 0;
  const auto found = static_cast<int64_t>(file.view.size() - layout.offset);
  if (found == wanted) return;
  file.fail(fmt::format("{}: its shape [{}] takes {} bytes after the header, but there are {}.\n{}",
                        found < wanted ? "it is cut short" : "it holds more than one array's bytes",
                        fmt::join(layout.shape, ", "), wanted, found,
                        found < wanted ? "Copy or download it again." : "Save one array per file, or copy it again."));
}

// Shares the bytes, unless they are misaligned or in the other order.
at::Tensor tensor_of(const SharedBytes& file, const ArrayLayout& layout) {
  check_size(file, layout);
  const size_t width = c10::elementSize(layout.type);
  const std::string_view bytes = file.view.substr(layout.offset);
  std::vector<int64_t> shape = layout.shape;
  if (layout.column_major) std::ranges::reverse(shape);

  at::Tensor tensor;
  const bool swapped = layout.big_endian && width > 1;
  if (swapped || reinterpret_cast<uintptr_t>(bytes.data()) % width != 0) {
    tensor = at::empty(shape, layout.type);
    char* copy = static_cast<char*>(tensor.data_ptr());
    std::ranges::copy(bytes, copy);
    for (size_t i = 0; swapped && i < bytes.size(); i += width) std::reverse(copy + i, copy + i + width);
  } else {
    tensor = at::from_blob(const_cast<char*>(bytes.data()), shape, [owner = file.owner](void*) {}, layout.type);
  }
  if (!layout.column_major) return tensor;
  std::vector<int64_t> axes(shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return tensor.permute(axes);
}

SharedBytes open_npz(const std::filesystem::path& path) {
  SharedBytes file = open_bytes(path);
  if (!is_zip(file)) file.fail_as_not("a NumPy .npz file");
  return file;
}

// An image follows one label in CIFAR-10, and a coarse and a fine one in CIFAR-100.
struct CifarKind {
  std::vector<int64_t> classes;

  [[nodiscard]] int64_t record() const { return std::ssize(classes) + kCifarPixels; }

  // Whether every label is a class, also in a last record that is cut short.
  [[nodiscard]] bool labels_fit(std::string_view bytes) const {
    for (size_t start = 0; start < bytes.size(); start += record()) {
      for (size_t i = 0; i < classes.size() && start + i < bytes.size(); ++i) {
        if (static_cast<uint8_t>(bytes[start + i]) >= classes[i]) return false;
      }
    }
    return true;
  }
};

}  // namespace

bool is_idx(const SharedBytes& file) {
  const std::string_view head = file.view;
  return head.size() >= 4 && head[0] == 0 && head[1] == 0 && kIdxTypes.contains(head[2]) && head[3] != 0;
}

bool is_npy(const SharedBytes& file) { return file.view.starts_with("\x93NUMPY"); }

at::Tensor read_array(const std::filesystem::path& path) {
  const SharedBytes file = open_bytes(path);
  if (is_npy(file)) return tensor_of(file, npy_layout(file));
  if (is_idx(file)) return tensor_of(file, idx_layout(file));
  file.fail_as_not("a NumPy .npy file or an IDX file");
}

NpzFile::NpzFile(const std::filesystem::path& path) : file_(open_npz(path)), archive_(file_) {
  if (names().empty()) {
    file_.fail("this zip archive holds no NumPy array.\nUnpack it, or if torch.save wrote it, use numpy.savez.");
  }
}

std::vector<std::string> NpzFile::names() const {
  std::vector<std::string> names;
  for (const std::string& member : archive_.names()) {
    // macOS adds a metadata file for each file in the archives that it makes.
    if (!member.ends_with(kNpySuffix) || member.starts_with("__MACOSX/")) continue;
    names.push_back(member.substr(0, member.size() - kNpySuffix.size()));
  }
  return names;
}

at::Tensor NpzFile::read(const std::string& name) const {
  const std::vector<std::string> members = archive_.names();
  // Of two members with one name, the later replaced the earlier.
  const auto member = std::find(members.rbegin(), members.rend(), name + ".npy");
  if (member == members.rend()) {
    file_.fail(
        fmt::format("it has no array {:?}.\n{}It has: {}.", name, did_you_mean(name, names()), list_names(names())));
  }
  const SharedBytes bytes = archive_.read(members.rend() - member - 1);
  if (!is_npy(bytes)) bytes.fail_as_not("a NumPy .npy file");
  return tensor_of(bytes, npy_layout(bytes));
}

CifarBatch read_cifar(const std::filesystem::path& path) {
  const SharedBytes file = open_bytes(path);
  const int64_t size = std::ssize(file.view);
  const std::vector<CifarKind> kinds = {{{10}}, {{20, 100}}};
  for (const CifarKind& kind : kinds) {
    if (size % kind.record() != 0 || !kind.labels_fit(file.view)) continue;
    const at::Tensor records = tensor_of(file, {.shape = {size / kind.record(), kind.record()}});
    const int64_t labels = std::ssize(kind.classes);
    return {.images = records.slice(1, labels).unflatten(1, {3, 32, 32}),
            .labels = records.select(1, labels - 1).to(at::kLong),
            .classes = kind.classes.back()};
  }

  const std::string_view wanted = "a binary file of CIFAR-10 or CIFAR-100";
  file.fail_if_known(wanted);
  const bool whole = std::ranges::any_of(kinds, [&](const CifarKind& kind) { return size % kind.record() == 0; });
  for (const CifarKind& kind : kinds) {
    if (!whole && kind.labels_fit(file.view)) {
      file.fail(fmt::format("it is cut short, within image {}.\nCopy or download it again.", size / kind.record() + 1));
    }
  }
  file.fail(fmt::format("this is not {}, or it is damaged: where labels belong, some bytes are no class.", wanted));
}

}  // namespace hfta::tuner
