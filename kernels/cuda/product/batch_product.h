#pragma once

#include <array>
#include <span>

#include "kernels/cuda/product/operands.h"
#include "kernels/cuda/stream.h"

// Products of any number of tokens. One launch prepares their input in scratch memory, where each
// token fills a slot, or one for each of its experts; then one for each type multiplies.
namespace ternd::cuda {

// Floats are prepared as [slot][padded width], and integers as [piece][slot][kPieceBytes]: 128 of
// them and the scale of every 32. So a tile's part of a piece is one run of bytes, whose rows are
// an odd number of 16 bytes apart and never share a bank.
inline constexpr int kPieceColumns = 128;
inline constexpr int kPieceBytes = kPieceColumns + 16;
inline constexpr int kScaleColumns = 32;

// Terms are prepared as [slot][segment][kHalfSegmentBytes], where the scale follows them.
inline constexpr int kHalfSegmentBytes = 4 * kSegment + 16;

// Neighbouring slots that go through one expert's weights together.
struct TokenTile {
  int expert;
  int first;
  int count;
};

// A slot's results are that row of the output.
struct Slots {
  int count = 0;
  int tile_tokens = 0;  // from `choose_tile_tokens`
  int tile_count = 0;
  const TokenTile* tiles = nullptr;  // null if they just divide the slots; some may be empty
  const int32_t* of_rows = nullptr;  // [input row][copy]; null if a row's slot is its number

  bool operator==(const Slots&) const = default;

  constexpr TokenTile tile(int index) const {
    if (tiles != nullptr) return tiles[index];
    const int first = index * tile_tokens;
    return {0, first, count - first < tile_tokens ? count - first : tile_tokens};
  }
};

// What one block of threads multiplies.
struct TilePart {
  const ProductTask& task;
  int row_block;  // counted from the task's first
  int expert;
  int first_slot;
  int tokens;  // none, if it is 0 or less
};

// Tasks of one type and basis, which divide a grid.
struct BatchProducts {
  const std::byte* activations = nullptr;
  int columns = 0;
  Slots slots;
  int task_count = 0;
  std::array<ProductTask, kMaxTasks> tasks;
  std::array<int, kMaxTasks> row_blocks{};  // of each task; set by the functions below
  LaunchClock* clock = nullptr;

  bool operator==(const BatchProducts&) const = default;

  // The task of a block of rows, whose number then counts from that task's first.
  constexpr const ProductTask& find_task(int& row_block) const {
    int index = 0;
    while (row_block >= row_blocks[index]) row_block -= row_blocks[index++];
    return tasks[index];
  }

  // The panels of all tasks, once for every tile.
  constexpr int panel_count() const {
    int panels = 0;
    for (const ProductTask& task : tasks) panels += task.weight_panels();
    return panels * slots.tile_count;
  }

  // Lays the grid out as [block of rows][tile][part of it], so that blocks with the same weights
  // run together. Gives the number of blocks.
  constexpr int divide_into_parts(int block_rows, int part_tokens) {
    int blocks = 0;
    for (int i = 0; i < task_count; ++i) {
      blocks += row_blocks[i] = divide_up(tasks[i].output.width, block_rows);
    }
    return blocks * slots.tile_count * tile_parts(part_tokens);
  }

  constexpr TilePart find_part(int block, int part_tokens) const {
    const int parts = tile_parts(part_tokens);
    const int skipped = block % parts * part_tokens;
    const TokenTile tile = slots.tile(block / parts % slots.tile_count);
    int row_block = block / parts / slots.tile_count;
    const ProductTask& task = find_task(row_block);
    const int left = tile.count - skipped;
    return {task, row_block, tile.expert, tile.first + skipped,
            left < part_tokens ? left : part_tokens};
  }

  constexpr int tile_parts(int part_tokens) const {
    return divide_up(slots.tile_tokens < slots.count ? slots.tile_tokens : slots.count,
                     part_tokens);
  }
};

void multiply_integer_tiles(Stream& stream, BatchProducts products);
void multiply_half_tiles(Stream& stream, BatchProducts products);
void multiply_float_tiles(Stream& stream, BatchProducts products);

// Multiplies quantized weights. Returns false, and does nothing, if warps should not share their
// rows, or cannot.
bool try_split_tiles(Stream& stream, BatchProducts products);

// Chooses a tile's width, when about `tokens` go through each matrix and the matrices have `rows`
// in all.
int choose_tile_tokens(Stream& stream, int tokens, int64_t rows);

// The scratch memory that `multiply_batch` needs for each slot; a multiple of 16.
int64_t slot_bytes(const Input& input, std::span<const ProductTask> tasks);

// There are at most kMaxTasks tasks, and they may run at once.
void multiply_batch(Stream& stream, const Input& input, std::span<const ProductTask> tasks,
                    const Slots& slots, std::byte* scratch);

}  // namespace ternd::cuda
