// Every shader starts with this. None assumes a subgroup size, and the host marks every float
// operation as exact (see spirv.h), so a sum has the order in which it is written.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#include "parameters.h"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const int kThreads = 256;

#define kThread int(gl_LocalInvocationID.x)
#define kGroup ivec3(gl_WorkGroupID)

#define PARAMETERS(Type) \
  layout(push_constant) uniform Parameters { Type p; }

// Name(address).at[i] reads an array, and WritableName(address).at[i] writes it. What a launch has
// written, it must also read through the second.
#define ARRAY(Name, Type, alignment)                                                  \
  layout(buffer_reference, buffer_reference_align = alignment) readonly buffer Name { \
    Type at[];                                                                        \
  };                                                                                  \
  layout(buffer_reference, buffer_reference_align = alignment) buffer Writable##Name { Type at[]; }

ARRAY(Floats, float, 4);
ARRAY(FloatPairs, vec2, 8);
ARRAY(Quads, vec4, 16);
ARRAY(Ints, int, 4);
ARRAY(Shorts, uint16_t, 2);
ARRAY(Words, uint, 4);
ARRAY(WordPairs, uvec2, 8);
ARRAY(WordQuads, uvec4, 16);
ARRAY(Addresses, Address, 8);

// Item `index` of an array whose size may need more than 32 bits.
Address item_at(Address first, int index, int item_bytes) {
  return first + Address(uint(index)) * Address(uint(item_bytes));
}

Address bytes_after(Address first, int bytes) { return first + Address(uint(bytes)); }

Address row_at(Address rows, int row, int width) { return item_at(rows, row, 4 * width); }

int divide_up(int count, int unit) { return (count + unit - 1) / unit; }

// A row's quad, which need not be aligned.
vec4 read_floats(Address row, int first) {
  Floats floats = Floats(bytes_after(row, 4 * first));
  return vec4(floats.at[0], floats.at[1], floats.at[2], floats.at[3]);
}

float read_half(Address place) { return unpackHalf2x16(uint(Shorts(place).at[0])).x; }

ivec4 split_bytes(uint word) {
  const int bytes = int(word);
  return ivec4(bitfieldExtract(bytes, 0, 8), bitfieldExtract(bytes, 8, 8),
               bitfieldExtract(bytes, 16, 8), bytes >> 24);
}

uint join_bytes(ivec4 bytes) {
  const uvec4 low = uvec4(bytes) & 255u;
  return low.x | low.y << 8 | low.z << 16 | low.w << 24;
}

float add_products(vec4 a, vec4 b, float sum) {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// Bits that are ordered as their floats are, with one value for the two zeros.
uint ordered_bits(float value) {
  const uint bits = floatBitsToUint(value);
  return bits > 0x80000000u ? ~bits : bits | 0x80000000u;
}
