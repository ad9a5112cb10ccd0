#include "engine/vision/picture_runner.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "tests/support/errors.h"
#include "tests/support/loaded_projector.h"

namespace ternd {
namespace {

using test::LoadedProjector;
using test::pattern_picture;

std::unique_ptr<PictureJob> start_and_wait(LoadedProjector& projector,
                                           const std::shared_ptr<const Picture>& picture) {
  return test::start_and_wait(projector.runner, projector.format.expand(picture).parts.at(0).span);
}

TEST(PictureRunner, GivesTheSameBitsInAnyPiecesAndOnAnyThreads) {
  for (const std::string_view type : test::kProjectorTypes) {
    SCOPED_TRACE(type);
    const test::ProjectorFile file(test::tiny_projector(type, "F16"));
    const auto picture = pattern_picture(300, 140);
    const std::vector<float> whole = LoadedProjector(file.file).encode(picture);
    LoadedProjector threaded(file.file, 30, test::on_cpu({.threads = 3}).front().backend);
    for (const double work : {0.0, 1.2e7}) EXPECT_EQ(threaded.encode(picture, work), whole);
  }
}

class QwenPictures : public testing::Test {
 protected:
  const test::ProjectorFile file_{{}};
  LoadedProjector projector_{file_.file, 250};
};

TEST_F(QwenPictures, APieceDoesNoMoreThanWasAsked) {
  const auto picture = pattern_picture(640, 352);
  const double all = projector_.runner.work(projector_.format.expand(picture).parts[0].span);
  const auto job = start_and_wait(projector_, picture);
  double left = all;
  while (job->work_left() > 0) {
    const double done = job->advance(all / 50);
    EXPECT_LE(done, all / 50);
    EXPECT_EQ(job->work_left(), left -= done);
  }
  EXPECT_EQ(job->take_rows(), projector_.encode(picture));
}

TEST_F(QwenPictures, TwoPicturesTakeTurnsAndAThirdWaits) {
  const std::shared_ptr<Picture> pictures[] = {pattern_picture(300, 250),
                                               pattern_picture(90, 99, 1)};
  std::unique_ptr<PictureJob> jobs[] = {start_and_wait(projector_, pictures[0]),
                                        start_and_wait(projector_, pictures[1])};
  EXPECT_EQ(projector_.runner.start(projector_.format.expand(pictures[0]).parts[0].span, {}),
            nullptr);
  while (jobs[0]->work_left() + jobs[1]->work_left() > 0) {
    for (const auto& job : jobs) job->advance(1e7);
  }
  for (const int index : {0, 1}) {
    const std::vector<float> rows = jobs[index]->take_rows();
    jobs[index].reset();
    EXPECT_EQ(rows, projector_.encode(pictures[index]));
  }
}

TEST_F(QwenPictures, NothingWaitsForASlowDecoder) {
  std::promise<void> has_begun;
  std::promise<void> may_end;
  const auto slow = pattern_picture(64, 64);
  slow->decode = [&] {
    has_begun.set_value();
    may_end.get_future().wait();
    return test::pattern_bitmap(64, 64);
  };
  std::atomic<bool> was_called = false;
  auto job = projector_.runner.start(projector_.format.expand(slow).parts[0].span,
                                     [&] { was_called = true; });
  has_begun.get_future().wait();
  EXPECT_FALSE(job->is_ready());
  const auto other = pattern_picture(64, 64, 1);
  const std::vector<float> rows = projector_.encode(other);
  job.reset();
  may_end.set_value();
  // With the other lane taken, the next job follows the abandoned one.
  job = start_and_wait(projector_, other);
  EXPECT_EQ(projector_.encode(other), rows);
  EXPECT_FALSE(was_called);
}

TEST_F(QwenPictures, APictureThatCannotBeDecodedFailsOnlyItsJob) {
  const auto picture = pattern_picture(64, 64);
  const auto encoding = [&] { projector_.encode(picture); };
  picture->decode = []() -> Bitmap { fail("the file is cut short"); };
  EXPECT_THAT(encoding, test::FailsWith("the file is cut short"));
  picture->decode = []() -> Bitmap { throw std::bad_alloc(); };
  EXPECT_THAT(encoding, test::FailsWith("memory ran out"));
  picture->decode = [] { return test::pattern_bitmap(64, 63); };
  EXPECT_THAT(encoding, test::FailsWith("not of the size that its header gives"));
  EXPECT_EQ(projector_.encode(pattern_picture(64, 64)).size(), 64 * 256);
}

TEST(PictureRunner, DecodesATiledPictureOnce) {
  const test::ProjectorFile file({.type = "idefics3"});
  const auto picture = pattern_picture(200, 200);
  int decodings = 0;
  picture->decode = [&] {
    ++decodings;
    return test::pattern_bitmap(200, 200);
  };
  EXPECT_EQ(LoadedProjector(file.file).encode(picture).size(), 5 * 4 * 256);
  EXPECT_EQ(decodings, 1);
}

}  // namespace
}  // namespace ternd
