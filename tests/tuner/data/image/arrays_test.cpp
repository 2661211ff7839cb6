#include "tuner/data/image/arrays.h"

#include <ATen/ops/arange.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "tests/tuner/base/scratch_folder.h"
#include "tuner/base/bytes.h"
#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// samples/make.py wrote them with NumPy. Most hold `cube`.
std::filesystem::path sample(const std::string& name) {
  return HFTA_SOURCE_DIR "/tests/tuner/data/image/samples/" + name;
}

at::Tensor cube() { return at::arange(24, at::kDouble).reshape({2, 3, 4}); }

bool is_cube(const at::Tensor& tensor) { return tensor.to(at::kDouble).equal(cube()); }

std::string counting(size_t count) {
  std::string bytes(count, '\0');
  std::iota(bytes.begin(), bytes.end(), '\0');
  return bytes;
}

std::string idx_cube() { return "\0\0\x08\x03\0\0\0\x02\0\0\0\x03\0\0\0\x04"s + counting(24); }

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string bytes_npy(const std::string& shape, const std::string& data) {
  return npy("{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + ", }\n", data);
}

// Image i has the labels `labels[i]`, and its pixels count up from i.
std::string cifar(const std::vector<std::string>& labels) {
  std::string bytes;
  for (size_t i = 0; i < labels.size(); ++i) bytes += labels[i] + counting(3072 + i).substr(i);
  return bytes;
}

class ArrayFiles : public testing::Test {
 protected:
  std::filesystem::path file(const std::string& bytes) { return folder_.write("data", bytes); }

  template <typename Reader>
  std::string refusal(const Reader& reader, const std::string& bytes) {
    std::string message = message_of<InputError>([&] { return reader(file(bytes)); });
    EXPECT_THAT(message, testing::StartsWith((folder_.path() / "data").string()));
    return message;
  }

  static at::Tensor read_x(const std::filesystem::path& path) { return NpzFile(path).read("x"); }

  ScratchFolder folder_;
};

TEST_F(ArrayFiles, IdxIsBigEndian) {
  EXPECT_TRUE(is_cube(read_array(file(idx_cube()))));
  const at::Tensor shorts = read_array(file("\0\0\x0b\x01\0\0\0\x02\x01\x02\xff\xfe"s));
  EXPECT_THAT(std::vector(shorts.data_ptr<int16_t>(), shorts.data_ptr<int16_t>() + 2), ElementsAre(258, -2));
  EXPECT_EQ(read_array(file("\0\0\x0d\x01\0\0\0\x01\xc0\x20\0\0"s)).item<float>(), -2.5F);
}

TEST_F(ArrayFiles, EveryNumericKindOfNumPyKeepsItsTypeAndValues) {
  const NpzFile kinds(sample("kinds.npz"));
  const std::map<std::string, at::ScalarType> types = {
      {"i1", at::kChar},          {"i2", at::kShort},  {"i4", at::kInt},    {"i8", at::kLong},
      {"u1", at::kByte},          {"u2", at::kUInt16}, {"u4", at::kUInt32}, {"u8", at::kUInt64},
      {"f2", at::kHalf},          {"f4", at::kFloat},  {"f8", at::kDouble}, {"big_endian", at::kFloat},
      {"column_major", at::kLong}};
  for (const auto& [name, type] : types) {
    EXPECT_EQ(kinds.read(name).scalar_type(), type) << name;
    EXPECT_TRUE(is_cube(kinds.read(name))) << name;
  }
  EXPECT_TRUE(kinds.read("odd").equal(cube().remainder(2).eq(1)));
  EXPECT_EQ(kinds.read("scalar").dim(), 0);
  EXPECT_EQ(kinds.read("scalar").item<double>(), 2.5);
  EXPECT_THAT(kinds.read("empty").sizes(), ElementsAre(0, 3));
  EXPECT_TRUE(is_cube(read_array(sample("cube.npy"))));
}

TEST_F(ArrayFiles, HeadersOfOtherWritersRead) {
  EXPECT_TRUE(is_cube(read_array(file(bytes_npy("(2L, 3L, 4L)", counting(24))))));
  const std::string header = R"({"shape":(2,3,4,),"fortran_order":False,"descr":"u1"})";
  EXPECT_TRUE(is_cube(read_array(file(npy(header, counting(24))))));
  const std::string version2 = "\x93NUMPY\x02\0"s + static_cast<char>(header.size()) + "\0\0\0"s + header;
  EXPECT_TRUE(is_cube(read_array(file(version2 + counting(24)))));
}

TEST_F(ArrayFiles, NpzGivesAlignedArraysThatOutliveIt) {
  for (const char* name : {"stored.npz", "zip64.npz"}) {
    EXPECT_THAT(NpzFile(sample(name)).names(), ElementsAre("x", "labels"));
    const at::Tensor x = NpzFile(sample(name)).read("x");
    const at::Tensor labels = NpzFile(sample(name)).read("labels");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(x.data_ptr()) % sizeof(double), 0);
    EXPECT_TRUE(is_cube(x) && is_cube(labels)) << name;
  }
}

TEST_F(ArrayFiles, ArraysThatAreAbsentOrNotNumbersAreNamed) {
  const auto why = [](const std::string& name) {
    return message_of<InputError>([&] { return NpzFile(sample("kinds.npz")).read(name); });
  };
  EXPECT_THAT(why("words"), HasSubstr("kinds.npz (words.npy): the array holds text."));
  EXPECT_THAT(why("ragged"), HasSubstr("Python objects"));
  EXPECT_THAT(why("records"), HasSubstr("named fields"));
  EXPECT_THAT(why("scaler"), AllOf(HasSubstr(R"(Did you mean "scalar"?)"), HasSubstr("It has: i1, i2,")));
}

TEST_F(ArrayFiles, GzipIsUndoneWhateverTheName) {
  EXPECT_TRUE(is_cube(read_array(file(gzipped(idx_cube())))));
  EXPECT_TRUE(is_cube(read_array(file(gzipped(gzipped(idx_cube()))))));
  EXPECT_EQ(read_cifar(file(gzipped(cifar({"\x07"})))).labels.item<int64_t>(), 7);
}

TEST_F(ArrayFiles, ALargeFileIsMappedWhileItsTensorLivesAndNeverChanged) {
  const std::string bytes = bytes_npy("(4096, 256)", counting(size_t{1} << 20));
  const std::filesystem::path path = std::filesystem::canonical(file(bytes));
  at::Tensor tensor = read_array(path);
  EXPECT_THAT(read_bytes("/proc/self/maps"), HasSubstr(path.string()));
  EXPECT_TRUE(tensor[4095].equal(at::arange(256, at::kByte)));
  tensor.zero_();
  tensor.reset();
  EXPECT_THAT(read_bytes("/proc/self/maps"), testing::Not(HasSubstr(path.string())));
  EXPECT_TRUE(read_bytes(path) == bytes);
}

TEST_F(ArrayFiles, AnUncompressedMemberOfAnArchiveIsNotCopied) {
  const SharedBytes archive = open_bytes(sample("stored.npz"));
  for (size_t index = 0, start = 0; index < 2; ++index) {
    start = archive.view.find("\x93NUMPY", start + 1);
    EXPECT_TRUE(ZipArchive(archive).read(index).view.data() == archive.view.data() + start) << index;
  }
}

TEST_F(ArrayFiles, CifarTenAndHundredAreToldApart) {
  const CifarBatch ten = read_cifar(file(cifar({"\x09", "\0"s, "\x04"})));
  const CifarBatch hundred = read_cifar(file(cifar({"\x13\x63", "\0\x05"s, "\x01\x0a"})));
  EXPECT_EQ(ten.classes, 10);
  EXPECT_EQ(hundred.classes, 100);
  EXPECT_THAT(std::vector(ten.labels.data_ptr<int64_t>(), ten.labels.data_ptr<int64_t>() + 3), ElementsAre(9, 0, 4));
  EXPECT_THAT(std::vector(hundred.labels.data_ptr<int64_t>(), hundred.labels.data_ptr<int64_t>() + 3),
              ElementsAre(99, 5, 10));
  const at::Tensor pixels = at::arange(3072).add(at::arange(3).unsqueeze(1)).to(at::kByte);
  EXPECT_TRUE(ten.images.equal(pixels.reshape({3, 3, 32, 32})));
  EXPECT_TRUE(hundred.images.equal(ten.images));
}

TEST_F(ArrayFiles, AFileCutAnywhereIsRefused) {
  const auto cut = [&](const auto& reader, const std::string& whole, size_t signature) {
    for (size_t size = 0; size < whole.size(); ++size) {
      const std::string message = refusal(reader, whole.substr(0, size));
      if (size < signature) continue;
      EXPECT_THAT(message, HasSubstr("cut short")) << size;
    }
  };
  cut(read_array, idx_cube(), 4);
  cut(read_array, gzipped(idx_cube()), 2);
  cut(read_array, read_bytes(sample("cube.npy")), 6);
  cut(read_x, read_bytes(sample("stored.npz")), 4);
  EXPECT_THAT(refusal(read_cifar, cifar({"\x01", "\x02"}).substr(0, 5000)), HasSubstr("cut short, within image 2"));
  EXPECT_THAT(refusal(read_array, idx_cube().substr(0, 36)),
              HasSubstr("its shape [2, 3, 4] takes 24 bytes after the header, but there are 20"));
}

TEST_F(ArrayFiles, NoChangedByteOfAnNpzGivesOtherNumbers) {
  for (const char* name : {"stored.npz", "zip64.npz"}) {
    const std::string whole = read_bytes(sample(name));
    size_t refused = 0;
    for (size_t place = 0; place < whole.size(); ++place) {
      std::string bytes = whole;
      bytes[place] = static_cast<char>(~bytes[place]);
      try {
        EXPECT_TRUE(is_cube(read_x(file(bytes)))) << name << " at " << place;
      } catch (const InputError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, whole.size() / 4);
  }
}

TEST_F(ArrayFiles, DamagedHeadersAndExtraBytesAreRefused) {
  EXPECT_THAT(refusal(read_array, idx_cube() + idx_cube()), HasSubstr("more than one array"));
  EXPECT_THAT(refusal(read_array, bytes_npy("(4294967296, 4294967296)", "")), HasSubstr("too large"));
  for (const char* shape : {"(-1,)", "(2.0,)", "(2,,3)", "2", "(99999999999999999999,)"}) {
    EXPECT_THAT(refusal(read_array, bytes_npy(shape, "ab")), HasSubstr("header is damaged")) << shape;
  }
  EXPECT_THAT(refusal(read_array, "\x93NUMPY\x04\0\0\0"s), HasSubstr("version 4"));
  EXPECT_THAT(refusal(read_cifar, cifar({"\x01", "\x64"})), HasSubstr("some bytes are no class"));
}

TEST_F(ArrayFiles, AFileOfAnotherFormatIsCalledByItsName) {
  EXPECT_THAT(refusal(read_array, read_bytes(sample("stored.npz"))), HasSubstr("such as a NumPy .npz file"));
  EXPECT_THAT(refusal(read_x, read_bytes(sample("cube.npy"))), HasSubstr("it is a NumPy .npy file"));
  EXPECT_THAT(refusal(read_cifar, idx_cube()), HasSubstr("it is an IDX file"));
  EXPECT_THAT(refusal(read_cifar, "\x80\x02}q\x01"), HasSubstr("take the binary version"));
  EXPECT_THAT(refusal(read_cifar, gzipped(std::string(257, 'x') + "ustar")), HasSubstr("tar archive"));
  EXPECT_THAT(refusal(read_array, "<!DOCTYPE html>\n404"), HasSubstr("web page"));
  EXPECT_THAT(refusal(read_array, "a,b\n1,2\n"), HasSubstr("it is text"));
  EXPECT_THAT(refusal(read_array, "\x01\xfe"), HasSubstr("starts with the bytes 01 fe."));
  EXPECT_THAT(refusal(read_x, "PK\x05\x06"s + std::string(18, '\0')), HasSubstr("holds no NumPy array"));
  EXPECT_THAT(refusal(read_array, ""), HasSubstr("empty"));
  EXPECT_THAT(message_of<InputError>([&] { return read_array(folder_.path()); }), HasSubstr("this is a folder"));
}

}  // namespace
}  // namespace hfta::tuner
