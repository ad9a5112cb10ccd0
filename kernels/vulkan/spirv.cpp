#include "kernels/vulkan/spirv.h"

#include <cstring>
#include <map>
#include <string_view>

namespace ternd::vulkan {
namespace {

// The numbers are those of the SPIR-V specification.
enum Opcode : uint32_t {
  kOpExtension = 10,
  kOpExtInst = 12,
  kOpCapability = 17,
  kOpTypeVoid = 19,
  kOpTypeInt = 21,
  kOpConstantTrue = 41,
  kOpConstant = 43,
  kOpLoad = 61,
  kOpDecorate = 71,
  kOpFAdd = 129,
  kOpFSub = 131,
  kOpFMul = 133,
  kOpFDiv = 136,
  kOpVectorTimesScalar = 142,
  kOpMatrixType = 4456,
  kOpMatrixLoad = 4457,
  kOpMatrixMulAdd = 4459,
  kOpNvidiaMatrixType = 5358,
  kOpNvidiaMatrixLoad = 5359,
  kOpNvidiaMatrixMulAdd = 5361,
};
constexpr size_t kHeaderWords = 5;
constexpr size_t kBoundWord = 3;  // above every id
constexpr uint32_t kFma = 50;
constexpr uint32_t kNoContraction = 42;
constexpr uint32_t kNvidiaMatrixCapability = 5357;
constexpr uint32_t kMatrixCapability = 6022;
constexpr uint32_t kAllSigned = 0xf;
constexpr uint32_t kMatrixUses = 3;  // the two factors and the accumulator, in that order

struct Instruction {
  uint32_t opcode;
  std::vector<uint32_t> operands;
};
using Instructions = std::vector<Instruction>;

Instructions split_instructions(std::span<const uint32_t> code) {
  Instructions instructions;
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
    const auto operands = code.subspan(at + 1, (code[at] >> 16) - 1);
    instructions.push_back({code[at] & 0xffff, {operands.begin(), operands.end()}});
  }
  return instructions;
}

// Annotations come last before the types, of which glslc declares `void` first.
void mark_floats_exact(Instructions& instructions) {
  Instructions marks;
  size_t first_type = 0;
  for (size_t index = 0; index < instructions.size(); ++index) {
    const auto& [opcode, operands] = instructions[index];
    if (opcode == kOpTypeVoid) first_type = index;
    if (opcode == kOpFAdd || opcode == kOpFSub || opcode == kOpFMul || opcode == kOpFDiv ||
        opcode == kOpVectorTimesScalar || (opcode == kOpExtInst && operands[3] == kFma)) {
      marks.push_back({kOpDecorate, {operands[1], kNoContraction}});
    }
  }
  instructions.insert(instructions.begin() + static_cast<ptrdiff_t>(first_type), marks.begin(),
                      marks.end());
}

std::vector<uint32_t> string_words(std::string_view text) {
  std::vector<uint32_t> words(text.size() / sizeof(uint32_t) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

// Khronos's types name their use, and its loads take a number where NVIDIA's take a truth value.
// Both are new constants, which stand just after the type of unsigned integers.
void rename_matrices(Instructions& instructions, uint32_t& bound) {
  std::map<uint32_t, uint32_t> types;  // of the values that are loaded from variables
  std::map<uint32_t, uint32_t> uses;   // of the matrix types
  uint32_t true_id = 0;
  for (const auto& [opcode, operands] : instructions) {
    if (opcode == kOpLoad) types[operands[1]] = operands[0];
    if (opcode == kOpConstantTrue) true_id = operands[1];
    for (uint32_t use = 0; opcode == kOpNvidiaMatrixMulAdd && use < kMatrixUses; ++use) {
      uses[types.at(operands[2 + use])] = use;
    }
  }
  if (uses.empty()) return;

  const uint32_t zero = bound;
  bound += kMatrixUses;
  Instructions renamed;
  for (Instruction& instruction : instructions) {
    auto& [opcode, operands] = instruction;
    if (opcode == kOpCapability && operands[0] == kNvidiaMatrixCapability) {
      operands[0] = kMatrixCapability;
    } else if (opcode == kOpExtension && operands == string_words("SPV_NV_cooperative_matrix")) {
      operands = string_words("SPV_KHR_cooperative_matrix");
    } else if (opcode == kOpNvidiaMatrixType) {
      opcode = kOpMatrixType;
      operands.push_back(zero + uses.at(operands[0]));
    } else if (opcode == kOpNvidiaMatrixLoad) {
      opcode = kOpMatrixLoad;
      const uint32_t layout = zero + (operands[4] == true_id ? 1 : 0);
      operands[4] = operands[3];
      operands[3] = layout;
    } else if (opcode == kOpNvidiaMatrixMulAdd) {
      opcode = kOpMatrixMulAdd;
      operands.push_back(kAllSigned);
    }
    renamed.push_back(instruction);
    const bool is_unsigned = opcode == kOpTypeInt && operands[1] == 32 && operands[2] == 0;
    for (uint32_t value = 0; is_unsigned && value < kMatrixUses; ++value) {
      renamed.push_back({kOpConstant, {operands[0], zero + value, value}});
    }
  }
  instructions = std::move(renamed);
}

}  // namespace

std::vector<uint32_t> adapt_shader(std::span<const uint32_t> code) {
  std::vector<uint32_t> words(code.begin(), code.begin() + kHeaderWords);
  Instructions instructions = split_instructions(code);
  mark_floats_exact(instructions);
  rename_matrices(instructions, words[kBoundWord]);
  for (const auto& [opcode, operands] : instructions) {
    words.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
    words.insert(words.end(), operands.begin(), operands.end());
  }
  return words;
}

}  // namespace ternd::vulkan
