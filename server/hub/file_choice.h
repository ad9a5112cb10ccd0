#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/weight_format.h"
#include "server/hub/hub_name.h"
#include "server/hub/remote_file.h"

namespace ternd::hub {

// The quants to try when none is named, best first.
inline constexpr const char* kDefaultQuants[] = {"Q4_K_M", "PQ2_0", "Q8_0"};

struct FileChoice {
  std::string quant;
  std::vector<RemoteFile> files;         // a GGUF's parts in order, or a converter's input
  std::optional<WeightType> convert_to;  // set if `files` are a converter's input
};

// What a GGUF file holds, as publishers mark it in the file's name.
enum class FileKind { kModel, kMtpHead, kDflash, kOtherDrafter, kProjector, kAccessory };
FileKind kind_of_file(std::string_view path);

// Whether it is one of the small files that show if a checkpoint can be converted.
bool states_architecture(const RemoteFile& file);

// Whether a file's name, and not a quant, follows the colon.
bool names_a_file(const HubName& name);

bool has_model(std::span<const RemoteFile> listing);

// Chooses a model, unless `name` names another kind of file. Throws an Error that lists the choices
// if the repository has nothing that fits `name`.
FileChoice choose_files(const HubName& name, std::span<const RemoteFile> listing);

struct HeadChoice {
  std::vector<RemoteFile> files;  // its parts in order
  bool is_named_after_model = false;
};

// The MTP head that best suits the GGUF at `model_path`, if the repository has any: one named after
// it, and then one of the quant in `name` or the model's, then Q8_0, then the smallest.
std::optional<HeadChoice> choose_head(const HubName& name, std::span<const RemoteFile> listing,
                                      const std::string& model_path);

// The DFlash drafter that best suits the model, chosen as a head is. Among equals, DFlash2 wins.
std::optional<HeadChoice> choose_dflash(const HubName& name, std::span<const RemoteFile> listing,
                                        const std::string& model_path);

// The projector that is named after the model, or else any; in 16 bits if there is a choice.
std::optional<RemoteFile> choose_projector(const HubName& name, std::span<const RemoteFile> listing,
                                           const std::string& model_path);

// Throws an Error that lists the choices if `name` has a quant that no model or drafter has.
void check_quant_is_offered(const HubName& name, std::span<const RemoteFile> listing);

// Takes "-00001-of-00003" off the end of `stem`, and gives the number of parts.
size_t take_part_count(std::string& stem);

}  // namespace ternd::hub
