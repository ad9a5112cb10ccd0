#pragma once

// kernels/ does a model's arithmetic, and needs only the standard library. This header has the
// operations that a model is written in, and its neighbours have the layouts that all devices
// share. Each subfolder is a back end, or specifies or checks one.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/activation.h"
#include "kernels/batch.h"
#include "kernels/kv_layout.h"
#include "kernels/sampling.h"
#include "kernels/state_layout.h"
#include "kernels/types.h"
#include "kernels/weight_format.h"

namespace ternd {

class Tuning;
struct OperationTime;

// A place in a device's memory, which only its back end may look into.
struct Buffer {
  void* allocation = nullptr;
  int64_t offset = 0;

  Buffer at(int64_t bytes) const { return {allocation, offset + bytes}; }
  bool operator==(const Buffer&) const = default;
};

// `count` rows of `width` floats, without gaps.
struct Rows {
  Buffer buffer;
  int count = 0;
  int width = 0;

  int64_t bytes() const { return int64_t{count} * width * int64_t{sizeof(float)}; }

  Rows slice(int first, int rows) const {
    return {buffer.at(int64_t{first} * width * int64_t{sizeof(float)}), rows, width};
  }
};

// A basis that a matrix was trained in: it multiplies H(signs * P(x)) in place of x, where H is the
// normalised Walsh-Hadamard transform of each block of values.
struct Hadamard {
  Buffer signs;  // one for each column, from Backend::upload_signs
  int block = 0;
  // P sends value head r * key_heads + k to k * (value_heads / key_heads) + r.
  int key_heads = 1;
  int value_heads = 1;

  bool operator==(const Hadamard&) const = default;
};

// Weights, in whatever layout their back end multiplies fastest.
struct Matrix {
  WeightType type = WeightType::kF32;
  int rows = 0;
  int columns = 0;
  Buffer buffer;
  std::optional<Hadamard> basis;
  bool holds_shorts = false;  // see Backend::allocate_encoder_matrix
  bool is_compact = false;    // see CompactForm

  int64_t row_bytes() const {
    const WeightFormat& format = weight_format(type);
    return is_compact ? format.compact_row_bytes(columns) : format.memory_row_bytes(columns);
  }
  int64_t bytes() const { return rows * row_bytes(); }
};

// x becomes weights * x / sqrt(mean(x^2) + epsilon).
struct Norm {
  Buffer weights;
  float epsilon = 0;
};

// x becomes weights * (x - mean(x)) / sqrt(variance(x) + epsilon) + biases.
struct LayerNorm {
  Buffer weights;
  Buffer biases;
  float epsilon = 0;
};

// Each value x becomes scale * activation(clamp(input_scale * x, lowest, highest)) * its factor.
struct ValueMap {
  float lowest = std::numeric_limits<float>::lowest();
  float highest = std::numeric_limits<float>::max();
  std::optional<Activation> activation;
  std::optional<Rows> factors;  // value k's is in its row, at first_factor + k
  int first_factor = 0;
  float input_scale = 1;
  float scale = 1;
};

// What a product reads: rows, normalised first if there is a norm.
struct ProductInput {
  Rows rows;
  std::optional<Norm> norm;
  // Each row is first multiplied by the sigmoid of its one value here. Gates take the place of a
  // norm, and only `multiply` accepts them, which may then overwrite the rows.
  std::optional<Rows> gates;
};

// output = matrix * input + bias, or output += the same.
struct Product {
  Matrix matrix;
  Rows output;
  std::optional<Buffer> bias;
  bool accumulate = false;
};

// Where one expert's rows of each matrix lie, aligned to 256 bytes.
struct ExpertPlace {
  Buffer gate;
  Buffer up;
  Buffer down;
};

// Feed-forward networks of which each token uses a few. The matrices hold expert after expert, and
// each expert's rows are a multiple of Backend::kUploadRows.
struct Experts {
  Matrix gate;
  Matrix up;
  Matrix down;
  int count = 0;
  int used = 0;
  Gating gating = Gating::kSilu;
  // One for each row of the matrix, so [expert][row].
  std::optional<Buffer> gate_biases;
  std::optional<Buffer> up_biases;
  std::optional<Buffer> down_biases;
  std::optional<Buffer> scales;  // [expert]: multiplies the weight that routing gives it
  // If not empty, each expert lies at its place, in a GPU's layout, and the matrices' own buffers
  // may have any number of rows. The list has been read when `add_experts` returns.
  std::span<const ExpertPlace> places;
};

// How far RoPE turns each pair of a head's values.
struct RopeFrequencies {
  Buffer frequencies;  // [pair]: radians for each position
  // [pair]: 0, 1 or 2, as a float, for the axis of a RopePosition that it follows. Without them,
  // every pair follows axis 0.
  std::optional<Buffer> axes;
  float magnitude = 1;
};

// Rotary position embedding over the leading `angles.width` values of each head.
struct Rotation {
  Rows angles;                 // from `compute_angles`
  bool pairs_adjacent = true;  // pairs are (2i, 2i + 1); otherwise (i, i + angles.width / 2)
};

// One layer's queries, keys and values, head after head in each row. A layer that reads another's
// cache has no rows of keys or values, though those still have their width.
struct AttentionInput {
  Rows queries;
  Rows keys;
  Rows values;
  std::optional<Norm> query_norm;  // head by head, before the rotation
  std::optional<Norm> key_norm;
  Rotation rotation;
  std::optional<Norm> value_norm;  // head by head
};

// An encoder layer's queries, keys and values, which have equally many heads.
struct EncoderHeads {
  Rows queries;
  Rows keys;
  Rows values;
  int head_size = 0;
};

// A causal convolution along the rows of a run, whose weights differ from row to row. With
// G = width / group, row r weighs channel c of row r - t by
// base[t][c] + offsets[r][first_offset + t * G + c / group].
struct RunConvolution {
  Buffer base;  // [tap][channel]
  Rows offsets;
  int first_offset = 0;
  int taps = 0;
  int group = 0;  // channels that share an offset
  bool accumulate = false;
};

// Where the values that RoPE turns together are in a head, as complex numbers.
struct RopePairs {
  int count = 0;
  bool adjacent = true;

  int real(int pair) const { return adjacent ? 2 * pair : pair; }
  int imaginary(int pair) const { return adjacent ? 2 * pair + 1 : count + pair; }
};

// The part of a key that its position alone predicts: the mean key, turned as RoPE turns the middle
// of the page, or for the exact pairs, the token itself. A turbo cache takes it out of each key
// that this makes shorter, and attention adds its product with the query back to that key's score.
struct KeyBias {
  static constexpr int kPairMultiple = 4;

  Buffer means;  // [head][head size], before RoPE
  RopePairs pairs;
  int first_exact_pair = 0;  // these two are multiples of kPairMultiple
  int end_exact_pair = 0;
  Buffer page_angles;  // [page][width]: each pair's cosine and sine
  Buffer slot_angles;  // [width][slot]: its cosine and minus its sine, from the page's middle

  int width() const { return 2 * round_up(pairs.count, kPairMultiple); }
};

// What a layer of a turbo cache has beside its pages, whose heads are divided by these scales
// before their rotation.
struct TurboLayer {
  KeyBias bias;
  Buffer key_scales;    // [head][head size]
  Buffer value_scales;  // [head][head size]
  // Each of the layer's tiles has precise copies: of its first strip in a sequence's lead pages,
  // and of all of it in the tail pages. They are numbered as if those pages held only copies of
  // this layer's size, as many to a page as fit.
  Buffer pool;
  int first_tile = 0;
  int first_strip = 0;
  int lead_pages = 1;
  // The copies of the pages that a step's runs leave are normally in the back end's scratch memory.
  // If later layers read this cache, they are here instead. See KvLayout::most_spill_bytes.
  std::optional<Buffer> spills;
};

// What a layer's queries attend to.
struct AttentionRule {
  int window = 0;  // if not 0, a row at position p sees no position below p - window + 1
  // A row sees up to its Batch::joined_ends, and otherwise up to itself. In a turbo cache it reads
  // its own page from the precise copy, and later pages as it does earlier ones.
  bool sees_joined_rows = false;
  std::optional<Buffer> sinks;  // [query head]: one more score in the softmax, which has no value

  Position first_seen(const Batch& batch, int row) const {
    return window > 0 && batch.positions[row] >= window ? batch.positions[row] - window + 1 : 0;
  }
  Position last_seen(const Batch& batch, int row) const {
    return sees_joined_rows ? batch.joined_ends[row] : batch.positions[row];
  }
};

// One layer's part of every page in a pool, and how it is read.
struct KvLayer {
  Buffer first_page;
  int64_t page_stride = 0;
  KvLayout layout;
  TurboLayer turbo;  // if the layout is turbo
  WindowPage window_page;
  AttentionRule rule;
};

// Memory for the inputs of a step's tentative rows, in the order of Batch::tentative_rows.
struct DeltaNetRecord {
  Rows mixed;
  Rows alphas;
  Rows betas;
};

// One Gated DeltaNet layer's inputs, head after head in each row.
struct DeltaNetInput {
  Rows mixed;  // queries, keys and values before their convolution, which overwrites them
  Rows gates;
  Rows alphas;  // one for each value head
  Rows betas;
  std::optional<DeltaNetRecord> record;
};

struct DeltaNetWeights {
  Buffer convolution;  // [tap][channel]; the last tap is the current token's
  Buffer decay_rates;  // one for each value head, negative
  Buffer decay_biases;
  Norm norm;  // of each head's output
};

// One layer's part of every recurrent state in a pool.
struct StateLayer {
  Buffer pool;
  int64_t page_stride = 0;
  int first_block = 0;
  StateLayout layout;
};

// A device, and the operations that models are written in. Operations run in the order given, but
// perhaps later: the batch, and the requests and results of `sample`, are in use until `finish`.
//
// No row's result depends on the other rows of its batch, on how its sequence was cut into steps,
// or on the number of threads. Any call may throw DeviceError.
class Backend {
 public:
  // Every back end interleaves rows in groups whose size divides this.
  static constexpr int kUploadRows = 16;

  // The limits of the operations for encoders.
  static constexpr int kEncoderWidthMultiple = 16;  // of every row, and of a head within runs
  static constexpr int kTowerHeadMultiple = 8;      // of a head in `attend_to_all`
  static constexpr int kMaxEncoderHeadSize = 128;

  virtual ~Backend() = default;

  virtual std::string description() const = 0;

  // Memory lasts as long as the back end, and starts with any content. These throw std::bad_alloc.
  virtual Buffer allocate(int64_t bytes) = 0;
  virtual Matrix allocate_matrix(WeightType type, int rows, int columns) = 0;

  // For a matrix that only `multiply` and `multiply_and_activate` read, with no norm, gates or
  // basis. A back end may then hold 16-bit floats as 16-bit integers, and round the input likewise.
  virtual Matrix allocate_encoder_matrix(WeightType type, int rows, int columns) {
    return allocate_matrix(type, rows, columns);
  }

  // For a pool. A device whose allocations are limited splits it between pages.
  virtual Buffer allocate_pages(int64_t count, int64_t page_bytes) {
    return allocate(count * page_bytes);
  }

  // False if a multiply-add may round twice, so that quantized products lack the scalar kernels'
  // last bits.
  virtual bool fuses_multiply_adds() const { return true; }

  // Later matrices take their type's compact form, if it has one. On a GPU they always do.
  virtual void keep_weights_compact() {}

  // Whether `add_experts` takes Experts::places.
  virtual bool follows_expert_places() const { return false; }

  // Allocates RAM, which only copies and uploads may touch.
  virtual Buffer allocate_host(int64_t bytes) { return allocate(bytes); }

  // The free part of the device's own memory, or nothing if it uses the RAM.
  virtual std::optional<int64_t> free_bytes() const { return std::nullopt; }

  // What `work` allocates on a device with memory of its own is freed when it returns.
  virtual void borrow_memory(const std::function<void()>& work) { work(); }

  // Null if the device has no launch shapes to choose.
  virtual Tuning* tuning() { return nullptr; }

  // Call this between steps. Until it is set to null, each operation's time is added to `profile`
  // by the next `finish`.
  virtual void set_profile(std::vector<OperationTime>* /*profile*/) {}

  // Uploads have read their source on return. `rows` are as GGUF stores them; `first_row` is a
  // multiple of kUploadRows, and so is their number unless they are the last.
  virtual void upload(Buffer to, std::span<const float> values) = 0;
  virtual void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) = 0;

  // Allocates and fills a Hadamard's signs, each of which is 1 or -1.
  virtual Buffer upload_signs(std::span<const float> signs) {
    const Buffer buffer = allocate(static_cast<int64_t>(signs.size_bytes()));
    upload(buffer, signs);
    return buffer;
  }

  // Waits for every operation so far.
  virtual void download(Buffer from, std::span<float> values) = 0;

  virtual void copy(Buffer from, Buffer to, int64_t bytes) = 0;

  // Copies from `allocate_host` memory, after the copies started before, but perhaps beside the
  // operations. So none that is unfinished may use the target, or write the source.
  virtual void start_copy(Buffer from, Buffer to, int64_t bytes) { copy(from, to, bytes); }

  // The following operations wait for the copies that have been started. The caller does not.
  virtual void await_copies() {}

  // Sets the batch that the following operations refer to.
  virtual void begin_step(const Batch& batch) = 0;

  // Each row becomes the table's row for its token, taken out of the table's basis.
  virtual void embed(const Matrix& table, Rows output) = 0;

  // Each row becomes the cosines, then the sines, of its RoPE position * the frequencies, times the
  // magnitude.
  virtual void compute_angles(const RopeFrequencies& rope, Rows angles) = 0;

  // Each row becomes that row of every part, side by side. The output may overlap none of them.
  virtual void concatenate(std::span<const ProductInput> parts, Rows output) = 0;

  // output = scale * (the sum of at most two parts, in order), or zeros if there are none. The rows
  // have any width, and the output may be one of the parts.
  virtual void add_rows(std::span<const ProductInput> parts, float scale, Rows output) = 0;

  // The rows have any width. The output may be the input, or factors of the same width.
  virtual void map_values(Rows input, const ValueMap& map, Rows output) = 0;

  // The products share one pass over their input, which no output may overlap.
  virtual void multiply(const ProductInput& input, std::span<const Product> products) = 0;

  // output = gating(gate * input, up * input). The `others` are plain products of the same input.
  virtual void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                              Gating gating, Rows output, std::span<const Product> others) = 0;

  // Each token takes the experts with the largest `router_logits`, weighted by the softmax of those
  // alone. Their outputs are added to `output`, which may be the input, in the experts' order.
  virtual void add_experts(const ProductInput& input, const Experts& experts, Rows router_logits,
                           Rows output) = 0;

  // Advances each run's recurrent state over its rows. A run at position 0 starts from zeros.
  // A tentative run gets its output and leaves its state as it was, and its inputs go to the record
  // if there is one. To replay the rows that are accepted, give those inputs with no output: the
  // gates are then unused, and rows that are in no run are skipped.
  virtual void delta_net(const DeltaNetInput& input, const DeltaNetWeights& weights,
                         const StateLayer& state, std::optional<Rows> output) = 0;

  // Normalises and rotates queries and keys, and writes keys and values to their pages. It
  // overwrites all three; only `attend`, called next with the same cache, can use the queries.
  // Given no keys it stores nothing, and an earlier call of this step has stored the cache's rows.
  virtual void rotate_and_store(const AttentionInput& input, const KvLayer& cache) = 0;

  // Attention by the cache's rule, the step's own keys included, scaled by 1 / sqrt(head size). It
  // reads no page that lies wholly outside what a run's rows see. With gates, each value of the
  // output is multiplied by the sigmoid of its own.
  virtual void attend(Rows queries, const KvLayer& cache, Rows output,
                      std::optional<Rows> gates) = 0;

  // The next five are for encoders, where each run is one whole input and has no pages.

  // Adds the table's row indices[r] to row r. The indices have been read on return.
  virtual void add_table_rows(Rows table, std::span<const int32_t> indices, Rows output) = 0;

  virtual void normalise(Rows rows, const LayerNorm& norm) = 0;

  // output = activation(matrix * input + bias).
  virtual void multiply_and_activate(Rows input, const Product& product, Activation activation) = 0;

  // Each row attends to all the rows of its run, scaled by 1 / sqrt(head size).
  virtual void attend_within_runs(const EncoderHeads& heads, Rows output) = 0;

  // Row i of `to` becomes the mean of run i's rows.
  virtual void average_runs(Rows from, Rows to) = 0;

  // The next two are for vision towers. They do not refer to the batch.

  // In place, each head is normalised and then rotated. A head may be as wide as the row. A row of
  // `angles` has head_size / 2 cosines and then their sines, for the pairs (i, i + head_size / 2).
  virtual void normalise_and_rotate(Rows rows, int head_size, std::optional<Norm> norm,
                                    std::optional<Rows> angles) = 0;

  // Each query attends to every key, scaled by 1 / sqrt(head size). There may be fewer queries than
  // keys, and no query's result depends on the others. The scores are never all stored.
  virtual void attend_to_all(const EncoderHeads& heads, Rows output) = 0;

  // The next two are for drafters.

  // output = the convolution of `input`, or output += the same. Rows before a run count as zeros.
  // The output may not overlap the input.
  virtual void convolve_runs(Rows input, const RunConvolution& convolution, Rows output) = 0;

  // As `multiply`, for the `listed` rows of the matrix alone, which ascend. The output's other
  // values stay as they are. The product has no bias, and the input no gates. Only guesses depend
  // on it, so it may round otherwise than `multiply` does. The list has been read on return.
  virtual void multiply_listed(const ProductInput& input, const Product& product,
                               std::span<const int32_t> listed) = 0;

  // Copies the batch's `output_rows` of `from`, which `to` may not overlap.
  virtual void gather_output_rows(Rows from, Rows to) = 0;

  // Each row has one request and one result. The logits may be overwritten.
  virtual void sample(Rows logits, std::span<const SampleRequest> requests,
                      std::span<SampledToken> results) = 0;

  // Starts every operation so far. A device may hold them back until then, to launch them as one.
  virtual void flush() {}

  // Waits for every operation so far, and ends the step.
  virtual void finish() = 0;
};

}  // namespace ternd
