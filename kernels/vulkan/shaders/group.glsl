// Work that a whole group does together. The shader first defines kExchangeFloats, which is at
// least kThreads.

shared float exchange[kExchangeFloats];

float reduce_group(float value, bool takes_largest) {
  barrier();
  exchange[kThread] = value;
  barrier();
  if (kThread < 16) {
    [[unroll]] for (int i = 16; i < kThreads; i += 16) {
      value = takes_largest ? max(value, exchange[kThread + i]) : value + exchange[kThread + i];
    }
    exchange[kThread] = value;
  }
  barrier();
  value = exchange[0];
  [[unroll]] for (int i = 1; i < 16; ++i) {
    value = takes_largest ? max(value, exchange[i]) : value + exchange[i];
  }
  return value;
}

float group_sum(float value) { return reduce_group(value, false); }
float group_max(float value) { return reduce_group(value, true); }

// A thread reads so many of a row's values at once, so that their loads overlap.
const int kLoadsAtOnce = 8;

// What an RMS norm multiplies a row by, before its weights.
float norm_factor(Address row, int width, float epsilon) {
  float squares = 0;
  for (int first = kThread; first < width; first += kLoadsAtOnce * kThreads) {
    [[unroll]] for (int i = 0; i < kLoadsAtOnce; ++i) {
      const int k = first + i * kThreads;
      const float value = Floats(row).at[min(k, width - 1)];
      squares = k < width ? fma(value, value, squares) : squares;
    }
  }
  return inversesqrt(group_sum(squares) / float(width) + epsilon);
}

// Sylvester's Hadamard transform of each block in `exchange`, unscaled, two strides at a time.
void transform_blocks(int count, int block) {
  for (int stride = 1; stride < block; stride *= 4) {
    barrier();
    for (int i = kThread; i < count / 4; i += kThreads) {
      const bool is_last_stride = 2 * stride == block;
      // The last stride alone takes its two pairs from the two halves of the values.
      const int low = i & stride - 1;
      const int first = low + (i - low) * (is_last_stride ? 2 : 4);
      const int other = i + count / 4;
      const int third = is_last_stride ? 2 * other - (other & stride - 1) : first + 2 * stride;
      const vec4 x = vec4(exchange[first], exchange[first + stride], exchange[third],
                          exchange[third + stride]);
      vec4 y = vec4(x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w);
      if (!is_last_stride) y = vec4(y.xy + y.zw, y.xy - y.zw);
      exchange[first] = y.x;
      exchange[first + stride] = y.y;
      exchange[third] = y.z;
      exchange[third + stride] = y.w;
    }
  }
  barrier();
}

float apply_sign(Address signs, int column, float value) {
  return (Words(signs).at[column >> 5] >> (column & 31) & 1) != 0 ? -value : value;
}
