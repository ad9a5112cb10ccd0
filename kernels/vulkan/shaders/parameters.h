// What the host tells each shader. This file is read both as C++ and as GLSL, so its structs hold
// only addresses, ints and floats, with the addresses first. An optional address is 0 if absent.

#ifdef __cplusplus
#pragma once
#include <cstdint>
#define TERND_COMPARABLE(Name) bool operator==(const Name&) const = default;
namespace ternd::vulkan::shader {
using Address = uint64_t;
#else
#define TERND_COMPARABLE(Name)
#define Address uint64_t
#endif

// The host's constants of the same names, which shaders.cpp compares with these.
const int kPanelRows = 16;
const int kPageTokens = 64;
const int kStripTokens = 16;
const int kTileTokens = 256;
const int kFanOut = 8;
const int kDeltaHeadSize = 128;
const int kStateStripColumns = 32;
const int kConvolutionTaps = 4;
const int kHistoriesPerBlock = 10;
const int kMaxTopLogprobs = 20;

const int kSegment = 256;      // a prepared row is padded to a multiple of so many columns
const int kTileRows = 64;      // of weights, in a group of a product of many tokens
const int kLogitTile = 64;     // the logits that one summary stands for
const int kSummaryTiles = 16;  // in a group that makes summaries

// gpu::Layout's packings, after the three types of floats.
const int kF32Weights = 0;
const int kF16Weights = 1;
const int kBF16Weights = 2;
const int kPlainCodes = 3;
const int kLookedUpCodes = 4;
const int kBase3Codes = 5;
const int kSignedEntries = 6;
const int kShiftedEntries = 7;

// A matrix whose `chunk_panels` is not 0 is in chunks, and its address is that of their table.
struct Weights {
  Address address;
  Address codebook;
  int chunk_panels;
  int panel_bytes;
  int rows;  // of one expert, if it has experts
  int columns;
  TERND_COMPARABLE(Weights)
};

struct Basis {
  Address signs;  // a bit for each column
  float scale;
  int head_size;  // 0 if no head moves
  int key_heads;
  int per_key_head;
  TERND_COMPARABLE(Basis)
};

struct NormedRows {
  Address rows;
  Address norm;
  float epsilon;
  int width;
  TERND_COMPARABLE(NormedRows)
};

// A prepared row is floats, or else int8 codes, a word of sums for each 32 of them, and the scale
// of each group. A word's low half is the sum of its first 16 codes, and its high half that of all.
struct Preparation {
  NormedRows source;
  Basis basis;
  Address gates;
  Address prepared;
  int row_bytes;
  int padded_width;
  TERND_COMPARABLE(Preparation)
};

// Slots are the rows of an output. Those of experts are sorted, so that a tile has one expert.
struct TokenTile {
  int expert;
  int first_slot;
  int slots;
};

struct Multiplication {
  Weights weights;
  Address up;  // like weights.address
  Address prepared;
  Address outputs;
  Address biases;
  Address up_biases;
  // These two can be read even where they are not used, since lavapipe makes a short branch's loads
  // whether or not it is taken.
  Address tiles;      // without them, the slots are taken in order
  Address slot_rows;  // the prepared row of each slot, if it is not the slot's own number
  int has_tiles;
  int has_slot_rows;
  int slots;
  int row_bytes;
  int padded_width;
  int accumulates;
  TERND_COMPARABLE(Multiplication)
};

struct Embedding {
  Weights weights;
  Basis basis;
  Address tokens;
  Address outputs;
  TERND_COMPARABLE(Embedding)
};

struct ListedProduct {
  Weights weights;
  Address listed;
  Address prepared;
  Address outputs;
  int padded_width;
  int accumulates;
  TERND_COMPARABLE(ListedProduct)
};

struct ExpertChoice {
  int expert;
  float weight;
  int slot;
};

struct Routing {
  Address logits;
  Address scales;
  Address choices;  // [token][used], in the order of the experts
  Address tiles;
  Address slot_rows;
  Address results;  // of each slot
  Address outputs;
  int tokens;
  int tile_slots;
  int tile_count;
  int width;
  TERND_COMPARABLE(Routing)
};

struct RowSum {
  NormedRows first;
  NormedRows second;
  Address outputs;
  int output_stride;
  float scale;
  TERND_COMPARABLE(RowSum)
};

struct ValueMapping {
  Address inputs;
  Address factors;
  Address outputs;
  int width;
  int factor_stride;
  float input_scale;
  float lowest;
  float highest;
  float scale;
  TERND_COMPARABLE(ValueMapping)
};

struct RowSelection {
  Address inputs;
  Address indices;  // of rows, or for averages, each run's first row and its number of rows
  Address outputs;
  int width;
  int accumulates;
  TERND_COMPARABLE(RowSelection)
};

struct RowNorm {
  NormedRows source;  // whose width is that of a head, for `rotate_heads`
  Address others;     // a layer norm's biases, or the angles of heads
  TERND_COMPARABLE(RowNorm)
};

struct Angles {
  Address positions;  // [row][3]
  Address frequencies;
  Address axes;
  Address outputs;
  int pairs;
  float magnitude;
  TERND_COMPARABLE(Angles)
};

struct Convolution {
  Address inputs;
  Address base;
  Address offsets;
  Address earlier_rows;  // how many each row has in its run
  Address outputs;
  int width;
  int offset_stride;
  int taps;
  int group;
  int accumulates;
  int unused;
  TERND_COMPARABLE(Convolution)
};

struct Recurrence {
  int first_row;
  int rows;
  int state_table;
  int is_new;
  int is_tentative;
  int first_tentative;
};

// It is too large for push constants, so it is staged.
struct DeltaLayer {
  Address runs;      // each a Recurrence
  Address row_runs;  // the run of each row, or -1
  Address page_ids;
  Address page_addresses;
  Address mixed;
  Address convolved;
  Address decays;  // [row][value head]: the decay and beta
  Address gates;
  Address alphas;
  Address betas;
  Address outputs;
  Address recorded_mixed;
  Address recorded_alphas;
  Address recorded_betas;
  Address convolution;
  Address decay_rates;
  Address decay_biases;
  Address norm;
  int key_heads;
  int value_heads;
  int first_block;
  int blocks_per_page;
  int pool_offset;
  float epsilon;
};

struct StagedParameters {
  Address address;
  TERND_COMPARABLE(StagedParameters)
};

// Where a layer's tiles are. TurboLayer says how the precise copies are numbered.
struct PageMap {
  Address ids;
  Address addresses;  // of each page of the pool
  Address spills;
  int layer_offset;
  int table_step;  // from one kPageTokens of a sequence to the next, in `ids`
  int table_offset;
  int first_tile;
  int first_strip;
  int lead_pages;
  int tiles_per_page;
  int strips_per_page;
  TERND_COMPARABLE(PageMap)
};

struct AttendingRow {
  int position;
  int first_seen;
  int last_seen;
  int page_table;
  int precise_table;
  int spill;  // these three are as in gpu::flash::RowPlan
  int tail_spill;
  int tail_end;
  int first_partial;  // of its first query
  int partial_stride;
  int spans;
  int first_span;
  int span_tiles;
};

struct SpanTask {
  int first_query;
  int queries;
  int first_tile;
  int end_tile;
  int first_partial;
  int list_length;  // in the first task of a list
};

struct KeyBiasAngles {
  Address pages;
  Address slots;
  int first_exact_pair;
  int end_exact_pair;
  TERND_COMPARABLE(KeyBiasAngles)
};

// It is staged. A prepared query is its values, its products with the key bias, and a quad that
// starts with the product over the values that RoPE leaves alone. All give scores in powers of two.
struct HeadStore {
  NormedRows sources[3];  // keys, values and queries
  PageMap pages;
  KeyBiasAngles bias;
  Address rows;
  Address angles;
  Address means;
  Address scales[2];
  Address mixing;   // turbo::HeadRotation's signs, and then its Paley matrix
  Address queries;  // [key head][row][member]
  int head_queries;
  int first_head;  // among a row's key, value and query heads
  int rope_pairs;
  int rope_is_adjacent;
  int bias_pairs;
  int bias_is_adjacent;
  float level_unit;  // in standard deviations
  float score_scale;
};

struct SpanWalk {
  PageMap pages;
  KeyBiasAngles bias;
  Address rows;
  Address tasks;
  Address queries;
  Address partials;  // [key head][head_partials]: a head of sums, and a quad with their softmax
  int head_queries;
  int head_partials;
  TERND_COMPARABLE(SpanWalk)
};

struct SpanMerge {
  Address rows;
  Address partials;
  Address sinks;
  Address value_scales;
  Address mixing;
  Address gates;
  Address outputs;
  int head_partials;
  int unused;
  TERND_COMPARABLE(SpanMerge)
};

struct OpenTask {
  int first_query;
  int queries;
  int first_key;
  int keys;
};

struct OpenAttention {
  Address tasks;
  Address queries;
  Address keys;
  Address values;
  Address outputs;
  int width;
  float score_scale;
  TERND_COMPARABLE(OpenAttention)
};

struct Sampling {
  Address logits;
  Address draws;
  Address adjustments;
  Address masks;
  Address adjusted;
  Address own_tiles;  // of `logits`, for the rows that report log-probabilities
  Address adjusted_tiles;
  Address results;
  int vocabulary;
  int tiles;
  TERND_COMPARABLE(Sampling)
};

#ifdef __cplusplus
}  // namespace ternd::vulkan::shader
#endif
