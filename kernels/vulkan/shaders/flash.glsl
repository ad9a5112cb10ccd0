// Flash attention for kQueries queries, over one tile of keys at a time. First a thread scores one
// key. Then it sums four dimensions of the values in one of kSplits parts of the tile. No query's
// arithmetic depends on the others.
//
// The shader first defines kHeadQuads, kQueryQuads and kQueries, and later `read_values`.
#include "partial.glsl"

const int kSplits = kHeadQuads <= 16 ? 16 : kHeadQuads <= 32 ? 8 : kHeadQuads <= 64 ? 4 : 2;
const int kSplitTokens = kTileTokens / kSplits;
const int kOwnQueries = (kQueries + kSplits - 1) / kSplits;  // whose results a thread keeps

// The values that a thread loads at once. The results of more queries leave it fewer registers.
const int kValuesAtOnce = kOwnQueries > 1 && kQueries > 4 ? 2 : 4;

shared vec4 queries[kQueries][kQueryQuads];
shared float weights[kTileTokens][kQueries];
shared float parts[16][kQueries];  // of each query's maximum, and then of its total
shared float maxima[kQueries];
shared vec4 split_sums[kTileTokens];

float scores[kQueries];
Partial open_spans[kOwnQueries];  // which `add_tile` appends to

int own_quad() { return int(uint(kThread) % kHeadQuads); }
int own_split() { return int(uint(kThread) / kHeadQuads); }

// Query kQueries or beyond stands for none.
int own_query(int i) { return own_split() < kSplits ? i * kSplits + own_split() : kQueries; }

// The thread's quad of the values of kValuesAtOnce tokens of the tile, which are in one strip.
mat4 read_values(ivec4 tokens);

void clear_spans() { [[unroll]] for (int i = 0; i < kOwnQueries; ++i) open_spans[i] = no_keys(); }

void clear_scores() { [[unroll]] for (int q = 0; q < kQueries; ++q) scores[q] = 0; }

void add_to_scores(int quad, vec4 key) {
  [[unroll]] for (int q = 0; q < kQueries; ++q) {
    scores[q] = add_products(queries[q][quad], key, scores[q]);
  }
}

// Unrolled for many queries, a loop over four quads would hold all of their operands at once.
const int kUnrolledQuads = kQueries <= 2 ? 4 : 1;

mat4 skip_quads(mat4 quads) { return mat4(quads[1], quads[2], quads[3], quads[3]); }

void add_to_scores(int first_quad, mat4 key) {
  [[dont_unroll]] for (int first = 0; first < 4; first += kUnrolledQuads) {
    [[unroll]] for (int t = 0; t < kUnrolledQuads; ++t)
        add_to_scores(first_quad + first + t, key[t]);
    key = skip_quads(key);
  }
}

void reduce_weights(bool takes_largest) {
  barrier();
  if (kThread >= 16 * kQueries) return;
  const int part = int(uint(kThread) / kQueries);
  const int q = kThread & kQueries - 1;
  float value = weights[part][q];
  [[unroll]] for (int i = 16; i < kTileTokens; i += 16) {
    value = takes_largest ? max(value, weights[part + i][q]) : value + weights[part + i][q];
  }
  parts[part][q] = value;
}

void share_weights() {
  [[unroll]] for (int q = 0; q < kQueries; ++q) weights[kThread][q] = scores[q];
  reduce_weights(true);
  barrier();
  if (kThread < kQueries) {
    float maximum = kUnseen;
    [[unroll]] for (int part = 0; part < 16; ++part) maximum = max(maximum, parts[part][kThread]);
    maxima[kThread] = maximum;
  }
  barrier();
  [[unroll]] for (int q = 0; q < kQueries; ++q) {
    weights[kThread][q] = scores[q] == kUnseen ? 0.0 : exp2(max(scores[q] - maxima[q], -200.0));
  }
  reduce_weights(false);
}

// Call this with `scores` set, and after a barrier since the last call. Only the tile's tokens from
// `first` to `end` may be read; the others are unseen.
void add_tile(int first, int end) {
  share_weights();
  vec4 sums[kQueries];
  [[unroll]] for (int q = 0; q < kQueries; ++q) sums[q] = vec4(0);
  const int stop = min(end, (own_split() + 1) * kSplitTokens);
  [[dont_unroll]] for (int start = max(first & -kValuesAtOnce, own_split() * kSplitTokens); start < stop;
                       start += kValuesAtOnce) {
    mat4 values = read_values(clamp(start + ivec4(0, 1, 2, 3), first, end - 1));
    [[dont_unroll]] for (int token = start; token < start + kValuesAtOnce; token += kUnrolledQuads) {
      [[unroll]] for (int i = 0; i < kUnrolledQuads; ++i) {
        [[unroll]] for (int q = 0; q < kQueries; ++q) {
          sums[q] = fma(vec4(weights[token + i][q]), values[i], sums[q]);
        }
      }
      values = skip_quads(values);
    }
  }

  vec4 joined[kOwnQueries];
  [[unroll]] for (int q = 0; q < kQueries; ++q) {
    if (q % kSplits == 0) joined[q / kSplits] = vec4(0);
    if (q > 0) barrier();
    split_sums[kThread] = sums[q];
    barrier();
    [[dont_unroll]] for (int split = 0; split < kSplits && own_split() == q % kSplits; split += 2) {
      const int at = split * kHeadQuads + own_quad();
      joined[q / kSplits] += split_sums[at] + split_sums[at + kHeadQuads];
    }
  }
  [[unroll]] for (int i = 0; i < kOwnQueries; ++i) {
    const int q = min(own_query(i), kQueries - 1);
    float total = 0;
    [[unroll]] for (int part = 0; part < 16; ++part) total += parts[part][q];
    open_spans[i] = merge(open_spans[i], Partial(joined[i], maxima[q], total));
  }
}
