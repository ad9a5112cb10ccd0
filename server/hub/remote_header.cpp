#include "server/hub/remote_header.h"

#include <exception>
#include <vector>

#include "engine/architectures/remote_check.h"
#include "engine/gguf/header.h"

namespace ternd::hub {

HeaderFacts check_headers(const Repository& repository, std::span<const RemoteFile> parts) {
  std::vector<std::string> starts(parts.size());
  std::exception_ptr outage;  // the check reports every failure as a fault of the file
  std::vector<RemotePart> readers;
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto read = [&, i](int64_t begin, int64_t end) {
      try {
        std::string bytes = repository.read(parts[i], begin, end);
        starts[i].replace(begin, bytes.size(), bytes);
        return bytes;
      } catch (const TransientError&) {
        outage = std::current_exception();
        throw;
      }
    };
    readers.push_back({parts[i].path, parts[i].size, read});
  }
  try {
    check_remote_model(readers);
  } catch (const Error&) {
    if (outage) std::rethrow_exception(outage);
    throw;
  }

  HeaderFacts facts;
  for (size_t i = 0; i < parts.size(); ++i) {
    const gguf::Header header =
        gguf::read_header(parts[i].size, [&](uint64_t) -> std::string_view { return starts[i]; });
    if (i == 0) facts.width = width_of(header.metadata);
    for (const gguf::TensorEntry& tensor : header.tensors) {
      facts.has_mtp_head |= is_of_mtp_head(tensor.name);
    }
  }
  return facts;
}

std::optional<int64_t> width_of(const gguf::Metadata& metadata) {
  return metadata.integer(metadata.string("general.architecture").value_or("") +
                          ".embedding_length");
}

bool is_of_mtp_head(std::string_view tensor_name) {
  return tensor_name.ends_with(".nextn.eh_proj.weight");
}

}  // namespace ternd::hub
