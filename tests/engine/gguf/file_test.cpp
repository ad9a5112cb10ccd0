#include "engine/gguf/file.h"

#include <gmock/gmock.h>

#include <array>

#include "engine/gguf/writer.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;

// Files are spelled out byte by byte, so that the reader is not judged by our own writer.
template <typename T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}
std::string u32(uint32_t value) { return raw(value); }
std::string u64(uint64_t value) { return raw(value); }
std::string text(const std::string& value) { return u64(value.size()) + value; }
std::string u32_key(const std::string& key, uint32_t value) {
  return text(key) + u32(4) + u32(value);
}

std::string tensor(const std::string& name, const std::vector<uint64_t>& shape, uint32_t type,
                   uint64_t offset) {
  std::string entry = text(name) + u32(shape.size());
  for (const uint64_t size : shape) entry += u64(size);
  return entry + u32(type) + u64(offset);
}

std::string gguf_bytes(const std::vector<std::string>& keys,
                       const std::vector<std::string>& tensors = {},
                       const std::string& data = std::string(128, 'x')) {
  std::string file = "GGUF" + u32(3) + u64(tensors.size()) + u64(keys.size());
  for (const std::string& entry : keys) file += entry;
  for (const std::string& entry : tensors) file += entry;
  file.resize((file.size() + 31) / 32 * 32);
  return file + data;
}

std::string sample_bytes() {
  return gguf_bytes({u32_key("number", 7), text("wide") + u32(11) + raw<int64_t>(-1),
                     text("words") + u32(9) + u32(8) + u64(2) + text("a") + text("bc")},
                    {tensor("norm", {3}, 0, 0), tensor("matrix", {32, 16}, 8, 32)},
                    std::string(12, 'n') + std::string(20, '\0') + std::string(544, 'm'));
}

std::string content_of(const gguf::Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size()};
}

class GgufFile : public testing::Test {
 protected:
  gguf::File open(const std::string& bytes) {
    write_file(path_, bytes);
    return gguf::File::open(path_);
  }

  void expect_refused(const std::string& bytes, const std::string& message) {
    EXPECT_THAT([&] { open(bytes); }, FailsWith(message));
  }

  std::filesystem::path write_part(int number, uint32_t index, const std::string& tensor_name,
                                   uint32_t tensors = 2) {
    auto path = folder_ / fmt::format("model-0000{}-of-00002.gguf", number);
    write_file(path, gguf_bytes({u32_key("split.no", index), u32_key("split.count", 2),
                                 u32_key("split.tensors.count", tensors)},
                                {tensor(tensor_name, {1}, 0, 0)}, tensor_name));
    return path;
  }

  // Two parts, each with one tensor of type 42.
  gguf::File open_split_type_42(std::array<uint64_t, 2> rows, std::array<size_t, 2> bytes) {
    std::filesystem::path path;
    for (const uint32_t i : {0, 1}) {
      path = folder_ / fmt::format("model-0000{}-of-00002.gguf", i + 1);
      write_file(path, gguf_bytes({u32_key("split.no", i), u32_key("split.count", 2)},
                                  {tensor(std::to_string(i), {128, rows[i]}, 42, 0)},
                                  std::string(bytes[i], 'x')));
    }
    return gguf::File::open(path);
  }

  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "model.gguf";
};

TEST_F(GgufFile, ReadsVersions2And3) {
  for (const int version : {2, 3}) {
    const gguf::File file = open(sample_bytes().replace(4, 4, u32(version)));
    EXPECT_EQ(file.version(), version);
    EXPECT_EQ(file.size_bytes(), sample_bytes().size());
    EXPECT_EQ(file.metadata().integer("number"), 7);
    EXPECT_EQ(file.metadata().integer("wide"), -1);
    EXPECT_THAT(*file.metadata().strings("words"), ElementsAre("a", "bc"));
    const gguf::Tensor& matrix = *file.find_tensor("matrix");
    EXPECT_EQ(matrix.type, WeightType::kQ8_0);
    EXPECT_THAT(matrix.shape, ElementsAre(32, 16));
    EXPECT_EQ(content_of(matrix), std::string(544, 'm'));
    EXPECT_EQ(file.find_tensor("absent"), nullptr);
  }
}

TEST_F(GgufFile, ReleasedDataCanBeReadAgain) {
  const gguf::File file = open(sample_bytes());
  file.release(file.tensors()[0].data);
  EXPECT_EQ(content_of(file.tensors()[0]), std::string(12, 'n'));
}

TEST_F(GgufFile, SaysWhatAnotherKindOfFileIs) {
  expect_refused("", "is empty");
  expect_refused("<html>", "model.gguf: this is not a GGUF file");
  expect_refused("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer");
  expect_refused(u64(8) + R"({"a": 1})", "safetensors");
  expect_refused("GGUF" + u32(1), "version 1 is obsolete");
  expect_refused("GGUF" + u32(4), "version 4 is not supported");
  expect_refused("GGUF" + u32(3 << 24), "big-endian");
  EXPECT_THAT([&] { gguf::File::open(folder_ / "absent"); }, FailsWith("No such file"));
  EXPECT_THAT([&] { gguf::File::open(folder_.path()); }, FailsWith("is a folder"));
  write_file(folder_ / "config.json", "{}");
  EXPECT_THAT([&] { gguf::File::open(folder_.path()); }, FailsWith("ternd convert"));
}

TEST_F(GgufFile, RefusesEveryTruncation) {
  const std::string whole = sample_bytes();
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT([&] { gguf::read_header(whole.substr(0, size)); }, FailsWith("truncated")) << size;
  }
}

TEST_F(GgufFile, RefusesDamagedMetadata) {
  expect_refused("GGUF" + u32(3) + u64(1ULL << 60) + u64(0), "tensors");
  expect_refused("GGUF" + u32(3) + u64(0) + u64(UINT64_MAX), "metadata keys");
  expect_refused(gguf_bytes({u64(UINT64_MAX)}), "within its header");
  expect_refused(gguf_bytes({text("a") + u32(9) + u32(8) + u64(1ULL << 61)}), "in an array");
  expect_refused(gguf_bytes({text("a") + u32(9) + u32(8) + u64(1 << 20)}), "within its header");
  expect_refused(gguf_bytes({text("a") + u32(9) + u32(9) + u64(0)}), "array of arrays");
  expect_refused(gguf_bytes({text("a\nb") + u32(13)}), "'a\\nb' has unknown value type 13");
  expect_refused(gguf_bytes({u32_key("", 1)}), "key is empty");
  expect_refused(gguf_bytes({u32_key("a", 1), u32_key("a", 2)}), "'a' appears twice");
  expect_refused(gguf_bytes({u32_key("general.alignment", 0)}), "general.alignment");
  expect_refused(gguf_bytes({u32_key("general.alignment", 48)}), "general.alignment");
}

TEST_F(GgufFile, RefusesAHugeStringEvenIfTheFileCouldHoldIt) {
  write_file(path_, gguf_bytes({text("a") + u32(8) + u64(1 << 29)}));
  std::filesystem::resize_file(path_, 1 << 30);  // sparse
  EXPECT_THAT([&] { gguf::File::open(path_); }, FailsWith("header claims more than"));
}

TEST_F(GgufFile, RefusesDamagedTensors) {
  const auto with = [](const std::string& second) {
    return gguf_bytes({}, {tensor("a", {16}, 0, 0), second});
  };
  EXPECT_EQ(open(with(tensor("b", {16}, 0, 64))).tensors().size(), 2);
  expect_refused(with(tensor("", {16}, 0, 64)), "has no name");
  expect_refused(with(tensor("a", {16}, 0, 64)), "'a' appears twice");
  expect_refused(with(tensor("b", {}, 0, 64)), "0 dimensions");
  expect_refused(with(tensor("b", {1, 1, 1, 1, 1}, 0, 64)), "5 dimensions");
  expect_refused(with(tensor("b", {0}, 0, 64)), "impossible dimension");
  expect_refused(with(tensor("b", {1ULL << 32, 1ULL << 32}, 0, 64)), "impossible dimension");
  expect_refused(with(tensor("b", {16, 2}, 8, 64)), "Q8_0's block of 32");
  expect_refused(with(tensor("b", {1}, 0, 68)), "alignment");
  expect_refused(with(tensor("b", {1}, 0, 32)), "'a' and 'b' overlap");
  expect_refused(with(tensor("b", {1}, 0, 0)), "overlap");
  expect_refused(with(tensor("b", {17}, 0, 64)), "truncated");
  expect_refused(with(tensor("b", {16}, 0, UINT64_MAX - 31)), "truncated");
}

TEST_F(GgufFile, NamesAnUnsupportedType) {
  expect_refused(gguf_bytes({}, {tensor("w", {256}, 43, 0)}), "unknown (id 43)");
  expect_refused(gguf_bytes({}, {tensor("w", {256}, 999, 0)}), "unknown (id 999)");
  expect_refused(gguf_bytes({}, {tensor("w", {256}, 40, 0)}), "tensor 'w' has type NVFP4");
  EXPECT_EQ(gguf::File::open_any_types(path_).unsupported_tensors().size(), 1);
}

// Two tensors of 50 rows of 128, which take 1800 bytes in blocks of 64 and 1700 in blocks of 128.
std::string type_42_bytes(uint64_t first_room, uint64_t second_room) {
  return gguf_bytes({}, {tensor("b", {128, 50}, 42, first_room), tensor("a", {128, 50}, 42, 0)},
                    std::string(first_room + second_room, 'x'));
}

auto AllAre(WeightType type, size_t bytes) {
  return testing::Each(AllOf(testing::Field(&gguf::Tensor::type, type),
                             testing::Field(&gguf::Tensor::data, testing::SizeIs(bytes))));
}

TEST_F(GgufFile, TheRoomThatType42TakesDecidesItsMeaning) {
  EXPECT_THAT(open(type_42_bytes(1824, 1824)).tensors(), AllAre(WeightType::kQ2_0, 1800));
  EXPECT_THAT(open(type_42_bytes(1824, 1800)).tensors(), AllAre(WeightType::kQ2_0, 1800));
  EXPECT_THAT(open(type_42_bytes(1728, 1728)).tensors(), AllAre(WeightType::kPQ2_0, 1700));
  EXPECT_THAT(open(type_42_bytes(1728, 1700)).tensors(), AllAre(WeightType::kPQ2_0, 1700));
}

TEST_F(GgufFile, Type42IsNeverGuessedAt) {
  expect_refused(type_42_bytes(1824, 1728), "type 42 are neither");
  expect_refused(type_42_bytes(1824, 1799), "'b' takes 1799 bytes");
  expect_refused(type_42_bytes(1856, 1824), "'a' takes 1856 bytes");
  expect_refused(gguf_bytes({}, {tensor("w", {64, 100}, 42, 0)}, std::string(1728, 'x')),
                 "type 42 are neither");
  expect_refused(gguf_bytes({}, {tensor("w", {128}, 42, 0)}, std::string(64, 'x')), "too small");
}

TEST_F(GgufFile, Type42HasOneMeaningInAllParts) {
  EXPECT_EQ(open_split_type_42({1, 50}, {64, 1728}).find_tensor("0")->type, WeightType::kPQ2_0);
  EXPECT_EQ(open_split_type_42({50, 1}, {1824, 64}).find_tensor("1")->type, WeightType::kQ2_0);
  EXPECT_THAT([&] { open_split_type_42({50, 50}, {1824, 1728}); }, FailsWith("are neither"));
}

TEST(GgufFromMemory, KeepsItsOverlappingTensorsAlive) {
  auto memory = std::make_shared<const std::string>("abcdefgh");
  const auto bytes = std::as_bytes(std::span(*memory));
  const gguf::File file = gguf::File::from_memory(
      {}, {{"all", WeightType::kF32, {2}, bytes}, {"end", WeightType::kF32, {1}, bytes.last(4)}},
      memory);
  EXPECT_EQ(memory.use_count(), 2);
  memory.reset();
  file.release(bytes);
  EXPECT_EQ(content_of(*file.find_tensor("all")), "abcdefgh");
  EXPECT_EQ(content_of(*file.find_tensor("end")), "efgh");
  EXPECT_EQ(file.size_bytes(), 12);
}

TEST_F(GgufFile, AnyPartOpensTheWholeModel) {
  for (const auto& path : {write_part(1, 0, "aaaa"), write_part(2, 1, "bbbb")}) {
    const gguf::File file = gguf::File::open(path);
    EXPECT_EQ(file.parts(), 2);
    EXPECT_EQ(file.metadata().integer("split.no"), 0);
    file.release(file.find_tensor("bbbb")->data);
    EXPECT_EQ(content_of(*file.find_tensor("aaaa")), "aaaa");
    EXPECT_EQ(content_of(*file.find_tensor("bbbb")), "bbbb");
  }
}

TEST_F(GgufFile, NamesAMissingOrMismatchedPart) {
  const auto first = write_part(1, 0, "aaaa");
  const auto open_first = [&] { gguf::File::open(first); };
  EXPECT_THAT(open_first, FailsWith("missing: " + (folder_ / "model-00002-of-00002").string()));
  write_part(2, 0, "bbbb");
  EXPECT_THAT(open_first, FailsWith("00002-of-00002.gguf says that it is part 1 of 2"));
  write_part(2, 2, "bbbb");
  EXPECT_THAT(open_first, FailsWith("split.no 2"));
  write_part(2, 1, "aaaa");
  EXPECT_THAT(open_first, FailsWith("'aaaa' appears twice"));
  write_part(2, 1, "bbbb", 3);
  EXPECT_THAT(open_first, FailsWith("belongs to another model"));
  write_part(1, 0, "aaaa", 3);
  EXPECT_THAT(open_first, FailsWith("2 of the model's 3 tensors"));
  expect_refused(read_file(first), "must end in -00001-of-00002.gguf");
}

TEST_F(GgufFile, WriterGivesTheFormatsBytesFromPiecesOfAnySize) {
  gguf::Metadata metadata;
  metadata.set("number", uint32_t{7});
  metadata.set("wide", int64_t{-1});
  metadata.set("words", std::vector<std::string>{"a", "bc"});
  const gguf::TensorDeclaration tensors[] = {{"norm", WeightType::kF32, {3}},
                                             {"matrix", WeightType::kQ8_0, {32, 16}}};
  const std::string data = std::string(12, 'n') + std::string(544, 'm');
  gguf::Writer writer(path_, metadata, tensors);
  writer.write(std::as_bytes(std::span(data)).first(5));
  writer.write(std::as_bytes(std::span(data)).subspan(5));
  EXPECT_FALSE(std::filesystem::exists(path_));
  writer.commit();
  EXPECT_EQ(read_file(path_), sample_bytes());
}

TEST_F(GgufFile, EveryValueTypeSurvivesWritingAndReading) {
  gguf::Metadata metadata;
  const auto add = [&](auto... values) {
    const auto key = [&] { return std::to_string(metadata.entries().size()); };
    (metadata.set(key(), values), ...);
    (metadata.set(key(), std::vector<decltype(values)>(3, values)), ...);
  };
  add(uint8_t{1}, int8_t{-2}, uint16_t{3}, int16_t{-4}, 5U, -6, 7.5F, true, std::string("eight"),
      uint64_t{9}, int64_t{-10}, 11.5);
  gguf::Writer(path_, metadata, {}).commit();
  EXPECT_TRUE(gguf::File::open(path_).metadata().entries() == metadata.entries());
}

}  // namespace
}  // namespace ternd::test
