#include "runtime/tensor.h"

#include <dlpack/dlpack.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "runtime/npy.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/errors.h"

namespace loopwright {
namespace {

using Ints = std::vector<int32_t>;

TEST(Tensor, IsAlignedAndChecksAccess) {
  const Tensor t = Tensor::of<int32_t>({2, 3}, {0, 1, 2, 3, 4, 5});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(t.raw_data()) % 64, 0);
  EXPECT_EQ(t.at<int32_t>(1, 2), 5);
  EXPECT_TRUE(throws([&] { t.at<int32_t>(2, 0); }, ErrorCode::invalid_argument, {"[2, 0]"}));
  EXPECT_TRUE(throws([&] { t.data<float>(); }, ErrorCode::invalid_argument, {"int32[2, 3]"}));
  EXPECT_TRUE(throws([] { Tensor::empty(f32, {-1}); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(throws([] { Tensor::empty(f32, {1L << 40, 0, 1L << 40}); }, ErrorCode::limit));
}

TEST(Tensor, ViewsShareAndOutliveTheirOwner) {
  Tensor t = Tensor::of<int32_t>({2, 3}, {0, 1, 2, 3, 4, 5});
  const Tensor transposed = t.view({3, 2}, {1, 3});
  EXPECT_EQ(t.view({3}, {-2}, 5).to_vector<int32_t>(), (Ints{5, 3, 1}));
  EXPECT_TRUE(throws([&] { t.view({3}, {2}, 2); }, ErrorCode::invalid_argument, {"outside"}));
  t.at<int32_t>(0, 1) = 9;
  t = Tensor();
  EXPECT_EQ(transposed.to_vector<int32_t>(), (Ints{0, 3, 9, 4, 2, 5}));
  EXPECT_EQ(transposed.get(2).as_int(), 9);
}

TEST(Tensor, CopiesBetweenOverlappingViews) {
  const Tensor t = Tensor::of<int32_t>({2, 2}, {1, 2, 3, 4});
  t.copy_from(t.view({2, 2}, {1, 2}));
  EXPECT_EQ(t.to_vector<int32_t>(), (Ints{1, 3, 2, 4}));
}

TEST(Tensor, RandomDataIsSeededAndInRange) {
  for (const DType type : {f16, bf16, f32, f64, i8, u64}) {
    const Tensor t = Tensor::random(type, {2000}, 7);
    EXPECT_EQ(to_npy(t), to_npy(Tensor::random(type, {2000}, 7)));
    EXPECT_NE(to_npy(t), to_npy(Tensor::random(type, {2000}, 8)));
    const double limit = is_float(type) ? 1 : 8;
    for (int64_t i = 0; i < t.size(); ++i) {
      ASSERT_GE(t.get(i).as_float(), -limit);
      ASSERT_LT(t.get(i).as_float(), limit);
    }
  }
}

TEST(Tensor, DlpackSharesElementsAndReleasesThemOnce) {
  const auto owner = std::make_shared<Ints>(Ints{1, 2, 3, 4});
  {
    DLManagedTensor* managed = Tensor::wrap(owner->data(), i32, {2}, {2}, {}, owner).to_dlpack();
    managed->dl_tensor.dtype.lanes = 4;
    EXPECT_TRUE(throws([&] { Tensor::from_dlpack(managed); }, ErrorCode::unsupported));
    managed->dl_tensor.dtype.lanes = 1;
    managed->dl_tensor.byte_offset = 4;
    const Tensor back = Tensor::from_dlpack(managed);
    EXPECT_EQ(back.to_vector<int32_t>(), (Ints{2, 4}));
    EXPECT_EQ(owner.use_count(), 2);
  }
  EXPECT_EQ(owner.use_count(), 1);
}

std::string npy(char version, const std::string& header, const std::string& data) {
  std::string bytes = std::string("\x93NUMPY") + version + '\0' + static_cast<char>(header.size());
  return bytes + std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

TEST(Npy, EveryDtypeAndRankRoundTrips) {
  for (const DTypeInfo& info : kDTypes) {
    if (!is_data(info.type)) continue;
    for (const Tensor::Shape& shape : {Tensor::Shape{}, {5}, {0, 3}, {2, 3, 4}}) {
      const Tensor saved = Tensor::random(info.type, shape);
      const Tensor read = parse_npy(to_npy(saved));
      ASSERT_EQ(read.type_string(), saved.type_string());
      for (int64_t i = 0; i < saved.size(); ++i) ASSERT_EQ(read.get(i), saved.get(i));
    }
  }
}

TEST(Npy, ReadsEveryVersionOrderAndByteOrder) {
  const std::string data("\0\1\0\2\0\3\0\4\0\5\1\0", 12);
  for (const char version : {1, 2, 3}) {
    const Tensor t = parse_npy(
        npy(version, "{\"shape\": (2L, 3L), 'descr': '>i2', 'fortran_order': True}\n", data));
    EXPECT_EQ(t.to_vector<int16_t>(), (std::vector<int16_t>{1, 3, 5, 2, 4, 256}));
  }
}

TEST(Npy, RefusesObjectsAndDamage) {
  const auto parse = [](const std::string& descr, const std::string& shape) {
    return [=] {
      parse_npy(npy(1, "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}",
                    "1234"));
    };
  };
  EXPECT_TRUE(throws(parse("'|O'", "(1,)"), ErrorCode::unsupported, {"object"}));
  EXPECT_TRUE(throws(parse("'<c8'", "(1,)"), ErrorCode::unsupported, {"<c8"}));
  EXPECT_TRUE(throws(parse("[('a', '<f4')]", "(1,)"), ErrorCode::unsupported, {"structured"}));
  EXPECT_TRUE(throws(parse("'<f4'", "(1000000000000,)"), ErrorCode::syntax, {"there are 4"}));
  EXPECT_TRUE(throws(parse("'<f4'", "(-1,)"), ErrorCode::syntax, {"shape"}));
  const std::string whole = to_npy(Tensor::zeros(f32, {3}));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(throws([&] { parse_npy(whole.substr(0, size)); }, ErrorCode::syntax)) << size;
  }
}

TEST(File, ReplacingKeepsLinksAndPermissionsAndLeavesNothingElse) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  write_file(folder / "größe", "old");
  ::chmod((folder / "größe").c_str(), 0640);
  fs::create_symlink("größe", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(read_file(folder / "größe"), "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(folder / "größe").permissions(), fs::perms{0640});
  EXPECT_TRUE(throws([&] { write_file(folder / "no/file", ""); }, ErrorCode::io, {"no/file"}));
  EXPECT_TRUE(throws([&] { write_file(folder.path(), ""); }, ErrorCode::io));
  EXPECT_TRUE(throws([&] { read_file(folder.path()); }, ErrorCode::io));
  EXPECT_TRUE(throws([&] { read_file(folder / "link", 2); }, ErrorCode::limit));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST(Tensor, OverConstMemoryRefusesEveryWrite) {
  const int32_t values[] = {1, 2, 3, 4};
  const Tensor view = Tensor::wrap(values, {4}).view({2}, {2});
  const ErrorCode bad = ErrorCode::invalid_argument;
  EXPECT_EQ(view.to_vector<int32_t>(), (Ints{1, 3}));
  EXPECT_EQ(view.at<const int32_t>(1), 3);
  EXPECT_TRUE(throws([&] { view.at<int32_t>(1); }, bad, {"int32[2] is read-only"}));
  EXPECT_TRUE(throws([&] { view.set(0, 7); }, bad, {"read-only"}));
  EXPECT_TRUE(throws([&] { view.copy_from(view.clone()); }, bad, {"read-only"}));
  EXPECT_FALSE(view.clone().is_read_only());
  EXPECT_TRUE(throws([&] { view.clone().copy_from(Tensor()); }, bad, {"undefined"}));
}

}  // namespace
}  // namespace loopwright
