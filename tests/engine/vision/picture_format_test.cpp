#include "engine/vision/picture_format.h"

#include <gtest/gtest.h>

#include <set>

#include "tests/support/errors.h"
#include "tests/support/tiny_projector.h"

// The projectors have the real models' sizes, and the expected values are their processors'.
namespace ternd {
namespace {

using enum ProjectorKind;
using testing::ElementsAre;

const ProjectorSpec kQwenSizes{.kind = kQwen, .patch_side = 16, .merge = 2};
const ProjectorSpec kGemma4Sizes{.kind = kGemma4v, .patch_side = 16, .merge = 3};
const ProjectorSpec kGemma3Sizes{.kind = kGemma3v, .patch_side = 14, .merge = 4, .fixed_side = 896};
const ProjectorSpec kSmolSizes{
    .kind = kIdefics, .patch_side = 16, .merge = 4, .fixed_side = 512, .tiled_side = 2048};

// It cannot be decoded.
std::shared_ptr<Picture> header_only(int width, int height, bool low_detail = false) {
  return std::make_shared<Picture>(Picture{{}, width, height, low_detail});
}

std::vector<int> final_size(const PictureFormat& format, int width, int height,
                            bool low_detail = false) {
  const MediaSpan span = format.expand(header_only(width, height, low_detail)).parts.at(0).span;
  const int side = format.spec().token_side();
  return {span.columns * side, span.rows / span.columns * side};
}

std::string spelled(const PicturePrompt& prompt) {
  std::string text;
  for (const PicturePart& part : prompt.parts) {
    text += fmt::format("{}[{}]", part.text_before, part.span.rows);
  }
  return text + prompt.text_after;
}

TEST(PictureFormat, QwenKeepsASizeWithinItsLimits) {
  const PictureFormat format(kQwenSizes);
  EXPECT_THAT(final_size(format, 1920, 1080), ElementsAre(1920, 1088));
  EXPECT_THAT(final_size(format, 1280, 720), ElementsAre(1280, 704));
  EXPECT_THAT(final_size(format, 100, 50), ElementsAre(384, 192));
  EXPECT_THAT(final_size(format, 4032, 3024), ElementsAre(2336, 1760));
  EXPECT_THAT(final_size(format, 2048, 2048, true), ElementsAre(512, 512));
  EXPECT_EQ(spelled(format.expand(header_only(1920, 1080))), "[2040]");
}

TEST(PictureFormat, GemmaFillsItsBudget) {
  const PictureFormat format(kGemma4Sizes);
  EXPECT_THAT(final_size(format, 1280, 720), ElementsAre(1056, 576));
  EXPECT_THAT(final_size(format, 10, 10), ElementsAre(768, 768));
  EXPECT_EQ(spelled(format.expand(header_only(10, 10))), "<|image>[256]<image|>");
  EXPECT_EQ(spelled(format.expand(header_only(10, 10, true))), "<|image>[64]<image|>");
  EXPECT_EQ(spelled(PictureFormat(kGemma3Sizes).expand(header_only(30, 900))),
            "\n\n<start_of_image>[256]<end_of_image>\n\n");
}

TEST(PictureFormat, SmolVlmCutsTilesAndAddsAnOverview) {
  const PictureFormat format(kSmolSizes);
  EXPECT_EQ(format.expand(header_only(640, 480)).parts.size(), 13);
  ProjectorSpec smaller = kSmolSizes;
  smaller.tiled_side = 1024;
  EXPECT_EQ(spelled(PictureFormat(smaller).expand(header_only(40, 30))),
            fmt::format("{0}<row_1_col_1>[64]{0}<row_1_col_2>[64]\n{0}<row_2_col_1>[64]"
                        "{0}<row_2_col_2>[64]\n\n{0}<global-img>[64]{0}",
                        "<fake_token_around_image>"));
  EXPECT_EQ(spelled(format.expand(header_only(640, 480, true))),
            "<fake_token_around_image><global-img>[64]<fake_token_around_image>");
}

TEST(PictureFormat, NoShapePassesTheLimit) {
  for (const ProjectorSpec& spec : {kQwenSizes, kGemma4Sizes}) {
    for (const int most : {1, 7, 64, 1000}) {
      const PictureFormat format(spec, most, most);
      for (const int width : {1, 15, 33, 200, 1001, 20000}) {
        for (const int height : {100, 101, 199, 200}) {
          for (const auto& picture : {header_only(width, height), header_only(height, width)}) {
            EXPECT_THAT(format.expand(picture).parts.at(0).span.rows,
                        testing::AllOf(testing::Ge(1), testing::Le(most)));
          }
        }
      }
    }
  }
}

TEST(PictureFormat, WhatCannotBeMetIsRefused) {
  EXPECT_THAT([] { PictureFormat(kSmolSizes).expand(header_only(2, 401)); },
              test::FailsWith("2 x 401 pixels, and one side may be at most 200 times"));
  EXPECT_THAT([] { PictureFormat(kQwenSizes, 100, 99); }, test::FailsWith("is above"));
  EXPECT_THAT([] { PictureFormat(kQwenSizes, {}, 16385); }, test::FailsWith("from 1 to 16384"));
}

TEST(PictureFormat, EachPartAndSizeHasADigestOfItsOwn) {
  std::set<PictureDigest> digests;
  size_t spans = 0;
  for (const int seed : {1, 2}) {
    for (const bool low_detail : {false, true}) {
      const auto picture = test::pattern_picture(1000, 900, seed);
      picture->low_detail = low_detail;
      for (const ProjectorSpec& spec : {kQwenSizes, kSmolSizes}) {
        for (const PicturePart& part : PictureFormat(spec).expand(picture).parts) {
          digests.insert(part.span.digest);
          ++spans;
        }
      }
    }
  }
  EXPECT_EQ(spans, 40);
  EXPECT_EQ(digests.size(), spans);
}

}  // namespace
}  // namespace ternd
