#include "engine/architectures/remote_check.h"

#include <algorithm>
#include <vector>

#include "engine/architectures/dflash.h"
#include "engine/architectures/families.h"
#include "engine/architectures/hadamard_contract.h"
#include "engine/base/within_file.h"
#include "engine/gguf/format.h"
#include "engine/gguf/header.h"

namespace ternd {
namespace {

// A header does not state its length. Reads grow, so that one of 11 MB takes four.
constexpr int64_t kSmallestRead = 256 << 10;
constexpr int64_t kLargestRead = 8 << 20;

gguf::Header read_header(const RemotePart& part) {
  std::string start;
  return gguf::read_header(part.size_bytes, [&](uint64_t bytes) -> std::string_view {
    while (start.size() < bytes) {
      const int64_t begin = std::ssize(start);
      const int64_t end = begin + std::clamp(3 * begin, kSmallestRead, kLargestRead);
      start += part.read(begin, std::min(end, part.size_bytes));
    }
    return start;
  });
}

void check_tensor_types(const gguf::Header& header) {
  for (const gguf::TensorEntry& tensor : header.tensors) {
    if (tensor.name == DflashSpec::kHeadTokens && is_dflash(header.metadata)) continue;
    if (!find_weight_format(tensor.type_id)) gguf::refuse_tensor_type(tensor.name, tensor.type_id);
  }
}

}  // namespace

void check_remote_model(std::span<const RemotePart> parts) {
  std::vector<gguf::Header> headers;
  for (const RemotePart& part : parts) {
    within_file(part.name, [&] {
      const gguf::Header& header = headers.emplace_back(read_header(part));
      if (headers.size() == 1) {
        if (!is_dflash(header.metadata)) find_family(header.metadata);
        read_hadamard_contract(header.metadata);
      }
      check_tensor_types(header);
    });
  }
  within_file(parts.front().name, [&] { gguf::resolve_type_42(headers); });
}

}  // namespace ternd
