// Softmax over some keys, before its division, for four dimensions of one query. Scores are in
// powers of two.
struct Partial {
  vec4 sums;
  float maximum;
  float total;
};

const float kUnseen = -3e38;  // the score of a key that a query does not see

Partial no_keys() { return Partial(vec4(0), kUnseen, 0.0); }

// A merge with `no_keys` changes no bit.
Partial merge(Partial earlier, Partial later) {
  const float lesser = exp2(max(-abs(earlier.maximum - later.maximum), -200.0));
  const vec2 weights = vec2(earlier.maximum < later.maximum ? lesser : 1.0,
                            later.maximum < earlier.maximum ? lesser : 1.0);
  return Partial(fma(earlier.sums, weights.xxxx, later.sums * weights.y),
                 max(earlier.maximum, later.maximum),
                 fma(earlier.total, weights.x, later.total * weights.y));
}

// The tree of kernels/gpu/work_plan.h has two levels here: kFanOut tiles in order make a span, and
// the spans in order make the root.
bool ends_span(int end_tile) { return (end_tile & kFanOut - 1) == 0; }
