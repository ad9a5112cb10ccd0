#include "kernels/checks/cpu_kernels.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "kernels/checks/product_cases.h"
#include "kernels/checks/tools.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/kernel_choice.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd::checks {
namespace {

#ifdef __aarch64__
constexpr char kLeastExtension[] = "NEON dot product";
#else
constexpr char kLeastExtension[] = "AVX2";
#endif

constexpr int kColumns = 256;
constexpr int kRows = 2 * cpu::kPanelRows;  // some sets multiply a pair of panels at once

// The scalar kernels are slow, so they see only these few tokens, which larger batches repeat.
constexpr int kDistinctTokens = 3;

// Each takes another path: one token, a few, more than any tile, and a prompt.
constexpr int kBatchTokens[] = {1, 2, 9, 32};

Values repeat(std::span<const float> values, int count) {
  Values repeated;
  while (std::ssize(repeated) < count)
    repeated.insert(repeated.end(), values.begin(), values.end());
  repeated.resize(count);
  return repeated;
}

Values multiply(Backend& backend, const Matrix& matrix, Rows input) {
  const Product product{matrix, allocate_rows(backend, input.count, kRows)};
  backend.multiply({input}, std::span(&product, 1));
  return download_rows(backend, product.output);
}

// One page's keys and values, and queries that see them all. This calls a set's kernels directly,
// because filling a PagedLayer would take several times as long as the rest of the check.
class AttentionSample {
 public:
  explicit AttentionSample(CacheType type) : layout_{1, kHeadSize, type, type} {}

  Values outputs(const cpu::KernelSet& kernels) const {
    float maxima[kQueries];
    float totals[kQueries];
    Values sums(size_t{kQueries} * kHeadSize);
    const PartialAttention result{maxima, totals, sums.data()};
    layout_.is_turbo() ? attend_turbo(kernels, result) : attend(kernels, result);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] /= totals[i / kHeadSize];
    return sums;
  }

 private:
  static constexpr int kHeadSize = 64;
  static constexpr int kQueries = 9;  // more than any set's tile

  const float* key(int slot) const { return &heads_[slot * kHeadSize]; }
  const float* value(int slot) const { return key(kPageTokens + slot); }

  void attend(const cpu::KernelSet& kernels, const PartialAttention& result) const {
    std::vector<std::byte> page(layout_.bytes());
    std::byte* values = &page[layout_.key_bytes()];
    for (int slot = 0; slot < kPageTokens; ++slot) {
      kernels.store_key(layout_.key_type, key(slot), kHeadSize, slot, page.data());
      kernels.store_value(layout_.value_type, value(slot), kHeadSize, slot, values);
    }
    const std::vector<int> first_keys(kQueries, 0);
    const std::vector<int> key_counts(kQueries, kPageTokens);
    const PageId id = 0;
    kernels.attend({queries_.data(), first_keys.data(), key_counts.data(), kQueries, &id, 1,
                    page.data(), values, 0, layout_},
                   result);
  }

  // The keys are precise, and the values are of the layout's type.
  void attend_turbo(const cpu::KernelSet& kernels, const PartialAttention& result) const {
    const int bits = code_bits(layout_.value_type);
    std::vector<std::byte> keys(layout_.precise_tile_bytes());
    std::vector<std::byte> values(layout_.tile_bytes(layout_.value_type));
    for (int slot = 0; slot < kPageTokens; ++slot) {
      uint8_t codes[kHeadSize];
      float scale = kernels.quantize(key(slot), kHeadSize, reinterpret_cast<int8_t*>(codes));
      turbo::write_token(turbo::Side::kKeys, turbo::kPreciseBits, codes, scale, slot, keys.data());
      scale = turbo::encode(bits, {value(slot), kHeadSize}, codes);
      turbo::write_token(turbo::Side::kValues, bits, codes, scale, slot, values.data());
    }
    std::vector<turbo::Query> queries(kQueries, {.last_seen = kPageTokens});
    for (int i = 0; i < kQueries; ++i) {
      turbo::Query& query = queries[i];
      query.scale = kernels.quantize(&queries_[i * kHeadSize], kHeadSize, query.integers);
      query.sum = std::accumulate(query.integers, query.integers + kHeadSize, 0);
    }
    const turbo::Tile tile{keys.data(), values.data(), turbo::kPreciseBits, bits, 0, kPageTokens};
    kernels.attend_turbo({queries.data(), kQueries, &tile, 1, kHeadSize, {}}, result);
  }

  KvLayout layout_;
  Values heads_ = random_values(int64_t{2} * kPageTokens * kHeadSize, 2);
  Values queries_ = random_values(int64_t{kQueries} * kHeadSize, 3);
};

void check_products(const cpu::KernelSet& kernels) {
  const std::unique_ptr<Backend> unpacking = cpu::make_backend(kernels, 1);
  const std::unique_ptr<Backend> compact = cpu::make_backend(kernels, 1);
  compact->keep_weights_compact();
  Backend& device = *unpacking;
  const std::unique_ptr<Backend> reference = make_reference();
  const Values distinct = random_values(int64_t{kDistinctTokens} * kColumns, 1);
  const Rows few = upload_rows(*reference, distinct, kColumns);
  const Rows many =
      upload_rows(device, repeat(distinct, std::end(kBatchTokens)[-1] * kColumns), kColumns);
  for (const WeightFormat& format : kWeightFormats) {
    const auto upload = [&](Backend& backend) {
      return upload_random_matrix(backend, format.type, kRows, kColumns, 0);
    };
    const Values wanted = multiply(*reference, upload(*reference), few);
    const Matrix matrix = upload(device);
    for (const int tokens : kBatchTokens) {
      expect_same_bits(std::string(format.name) + " products",
                       multiply(device, matrix, many.slice(0, tokens)),
                       repeat(wanted, tokens * kRows));
    }
    if (!format.compact.exists()) continue;
    expect_same_bits(
        "compact " + std::string(format.name) + " products",
        multiply(*compact, upload(*compact), upload_rows(*compact, distinct, kColumns)), wanted);
  }
}

void check_attention(const cpu::KernelSet& kernels) {
  for (const CacheType type : kCacheTypes) {
    const AttentionSample sample(type);
    // In a turbo cache, a last bit may move a weight to the next integer.
    const float tolerance = is_turbo(type) ? 2e-2F : 1e-4F;
    expect(std::ranges::equal(sample.outputs(kernels), sample.outputs(cpu::reference_kernels()),
                              [&](float a, float b) { return std::abs(a - b) <= tolerance; }),
           std::string(cache_type_name(type)) + " attention");
  }
}

// Empty for a set that has no fault.
std::string complaint(const cpu::KernelSet& kernels) {
  if (&kernels == &cpu::reference_kernels()) return {};
  const std::optional<std::string> fault = find_fault(kernels);
  if (!fault) return {};
  return std::string("the ") + kernels.name + " kernels disagree with the scalar ones in " + *fault;
}

}  // namespace

std::optional<std::string> find_fault(const cpu::KernelSet& kernels) {
  try {
    check_products(kernels);
    check_attention(kernels);
    for (const Check& check : encoder_checks()) {
      if (check.depth == Depth::kStartUp) check.run(*cpu::make_backend(kernels, 1));
    }
    return std::nullopt;
  } catch (const Failure& failure) {
    const std::string_view message = failure.what();
    return std::string(message.substr(0, message.find(':')));
  }
}

KernelChoice choose_kernels(std::span<const cpu::KernelSet* const> usable, std::string_view name) {
  if (!name.empty()) {
    const cpu::KernelSet& kernels = cpu::named_kernels(usable, name);
    if (const std::string wrong = complaint(kernels); !wrong.empty())
      cpu::refuse_kernels(name, wrong);
    return {&kernels};
  }
  KernelChoice choice;
  if (usable.size() == 1) {
    choice.warnings.push_back(std::string("this processor has no ") + kLeastExtension +
                              ", so the slow reference kernels are in use");
  }
  for (const cpu::KernelSet* kernels : usable) {
    choice.kernels = kernels;
    const std::string wrong = complaint(*kernels);
    if (wrong.empty()) break;
    choice.warnings.push_back(wrong + ", so slower ones are in use");
  }
  return choice;
}

const KernelChoice& kernel_choice() {
  static const KernelChoice kChoice =
      choose_kernels(cpu::usable_kernels(), cpu::requested_kernels());
  return kChoice;
}

}  // namespace ternd::checks
