#version 460
// A group adds up one row of at most two parts, each after its norm.
#include "common.glsl"
PARAMETERS(RowSum);

const int kExchangeFloats = kThreads;
#include "group.glsl"

float factor_of(NormedRows part) {
  if (part.norm == 0) return 1.0;
  return norm_factor(row_at(part.rows, kGroup.x, part.width), part.width, part.epsilon);
}

vec4 read_values(Address row, ivec4 columns) {
  WritableFloats floats = WritableFloats(row);
  return vec4(floats.at[columns.x], floats.at[columns.y], floats.at[columns.z],
              floats.at[columns.w]);
}

vec4 read_part(NormedRows part, float factor, ivec4 columns) {
  const vec4 values = read_values(row_at(part.rows, kGroup.x, part.width), columns);
  return part.norm != 0 ? values * factor * read_values(part.norm, columns) : values;
}

void main() {
  const vec2 factors = vec2(factor_of(p.first), factor_of(p.second));
  WritableFloats row = WritableFloats(row_at(p.outputs, kGroup.x, p.output_stride));
  for (int first = kThread; first < p.first.width; first += 4 * kThreads) {
    const ivec4 columns =
        ivec4(first, first + kThreads, first + 2 * kThreads, first + 3 * kThreads);
    const ivec4 held = mix(ivec4(first), columns, lessThan(columns, ivec4(p.first.width)));
    vec4 sums = p.first.rows != 0 ? read_part(p.first, factors.x, held) : vec4(0);
    if (p.second.rows != 0) sums += read_part(p.second, factors.y, held);
    [[unroll]] for (int i = 0; i < 4; ++i) {
      if (columns[i] < p.first.width) row.at[columns[i]] = sums[i] * p.scale;
    }
  }
}
