#include "server/hub/pull.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>

#include "engine/base/atomic_file.h"
#include "engine/base/error.h"
#include "engine/base/values.h"
#include "engine/gguf/file.h"
#include "engine/vision/picture_format.h"
#include "server/base/files.h"
#include "server/hub/file_choice.h"
#include "server/hub/puller.h"
#include "server/hub/remote_header.h"

namespace ternd::hub {
namespace {

namespace fs = std::filesystem;

fs::path repository_folder(const HubName& name, const fs::path& cache_dir) {
  if (cache_dir.empty()) fail("there is no home folder to download into; pass --cache-dir");
  return cache_dir / "models" / lower_case(name.owner) / lower_case(name.repo);
}

std::string model_ref(const std::string& quant) {
  return quant.empty() ? "@default" : lower_case(quant);
}

std::string head_ref(const std::string& quant) { return model_ref(quant) + "@head"; }

std::string projector_ref(const fs::path& model) {
  return lower_case(model.filename().string()) + "@mmproj";
}

std::string dflash_ref(const std::string& quant, const fs::path& model) {
  return fmt::format("{}@{}@dflash", model_ref(quant), lower_case(model.filename().string()));
}

std::optional<fs::path> read_ref(const fs::path& folder, const std::string& name) {
  std::ifstream ref(folder / "refs" / name);
  std::string line;
  if (!std::getline(ref, line) || !fs::is_regular_file(folder / "files" / line)) return {};
  return folder / "files" / line;
}

// With no file, the ref is empty.
void write_ref(const fs::path& folder, const std::string& name, const fs::path& file) {
  const std::string line =
      file.empty() ? "" : file.lexically_relative(folder / "files").string() + '\n';
  fs::create_directories(folder / "refs");
  AtomicFile ref(folder / "refs" / name);
  ref.write(std::as_bytes(std::span(line)));
  ref.commit();
}

// In a stored cache, a quant's ref may name a drafter's file. Such a ref counts as absent.
std::optional<fs::path> read_model_ref(const fs::path& folder, const std::string& quant) {
  std::optional<fs::path> file = read_ref(folder, model_ref(quant));
  if (!file) return std::nullopt;
  const FileKind kind = kind_of_file(file->filename().string());
  return kind == FileKind::kModel || kind == kind_of_file(quant) ? file : std::nullopt;
}

// A name with no quant can use a model that was pulled under one of the default quants.
std::optional<fs::path> find_any_default(const fs::path& folder) {
  for (const char* quant : kDefaultQuants) {
    if (auto model = read_model_ref(folder, quant)) return model;
  }
  return std::nullopt;
}

std::optional<int64_t> width_of_file(const fs::path& path) {
  if (path.empty()) return std::nullopt;
  return width_of(gguf::File::open_any_types(path).metadata());
}

bool holds_mtp_head(const gguf::File& file) {
  return std::ranges::any_of(file.tensors(), is_of_mtp_head, &gguf::Tensor::name);
}

// A projector needs a token in whose place its rows can stand. Qwen2.5 and Qwen3 have one too, but
// take no projector, and must not wait for the hub to say so.
bool may_take_projector(const fs::path& model) {
  const gguf::File file = gguf::File::open_any_types(model);
  const std::string architecture = file.metadata().string("general.architecture").value_or("");
  if (architecture.starts_with("qwen") && !architecture.starts_with("qwen35")) return false;
  const auto* tokens = file.metadata().strings("tokenizer.ggml.tokens");
  return tokens != nullptr && std::ranges::any_of(*tokens, is_picture_marker);
}

bool may_take_head(const HubName& name, const DraftWish& wish) {
  return wish.kind != DraftKind::kModel && !names_a_file(name);
}

// Whether `name` stands for the model that is to be drafted for, in that quant or an unnamed one.
// A model gains nothing by drafting for itself, though such a name may ask for its own MTP head.
bool names_the_model(const HubName& name, const DraftWish& wish, const fs::path& folder) {
  if (wish.kind == DraftKind::kMtp) return false;
  if (name.quant.empty()) return wish.model.string().starts_with((folder / "").string());
  return read_model_ref(folder, name.quant) == wish.model;
}

// Brings files of one repository into the cache.
class Installer {
 public:
  Installer(const HubName& name, const PullOptions& options)
      : name_(name),
        options_(options),
        folder_(repository_folder(name, options.cache_dir)),
        repository_(name.repository(), options.access,
                    Retrier(options.patience, options.progress)) {}

  // A model that is at hand is better than a wait for the hub.
  fs::path install_model_or_use_default(Wanted wanted) {
    const auto at_hand = name_.quant.empty() ? find_any_default(folder_) : std::nullopt;
    try {
      listing_ =
          at_hand
              ? Repository(name_.repository(), options_.access, Retrier(Patience::kNone, {})).list()
              : repository_.list();
    } catch (const Error& error) {
      if (!at_hand) throw;
      spdlog::warn("{}; using {}", error.what(), at_hand->string());
      return *at_hand;
    }
    if (wanted == Wanted::kModelOrHead && !names_a_file(name_) && !has_model(listing_)) {
      if (const auto head = choose_head(name_, listing_, "")) {
        check_headers(repository_, head->files);
        return install_head(head->files);
      }
    }
    return install_model();
  }

  fs::path install_draft(const DraftWish& wish) {
    listing_ = repository_.list();
    const auto head = choose_head(name_, listing_, wish.model.filename().string());
    const bool has_others = head || has_model(listing_);
    if (auto drafter = install_dflash(wish, has_others)) return *drafter;
    if (head && may_take_head(name_, wish)) {
      // With no other choice, the loader says best what is wrong with it.
      if (wish.kind == DraftKind::kMtp || !has_model(listing_)) {
        check_headers(repository_, head->files);
        return install_head(head->files);
      }
      if (!fault_of(*head, width_of_file(wish.model))) return install_head(head->files);
    }
    if (names_the_model(name_, wish, folder_)) {
      fail("-md {} names the model itself, which has no MTP head beside it that can be used",
           to_string(name_));
    }
    return install_model();
  }

  // The model is at hand, so the hub gets one chance to answer.
  std::optional<fs::path> install_projector(const fs::path& model) {
    listing_ = Repository(name_.repository(), options_.access, Retrier(Patience::kNone, {})).list();
    const std::optional<RemoteFile> file =
        choose_projector(name_, listing_, model.filename().string());
    const Descriptor locked = lock();
    if (file) puller().download({*file});
    write_ref(folder_, projector_ref(model), file ? path_of({*file}) : fs::path());
    return read_ref(folder_, projector_ref(model));
  }

 private:
  // Gives nothing if another kind of draft is meant.
  std::optional<fs::path> install_dflash(const DraftWish& wish, bool has_others) const {
    std::vector<RemoteFile> parts;
    if (kind_of_file(name_.quant) == FileKind::kDflash) {
      parts = choose_files(name_, listing_).files;
    } else if (!names_a_file(name_) && (wish.kind == DraftKind::kDflash || !has_others)) {
      const auto drafter = choose_dflash(name_, listing_, wish.model.filename().string());
      if (drafter) check_quant_is_offered(name_, listing_);
      if (drafter) parts = drafter->files;
    }
    if (parts.empty()) {
      if (wish.kind != DraftKind::kDflash || names_a_file(name_)) return std::nullopt;
      fail("{} has no DFlash drafter; name one with -md", name_.repository());
    }
    check_headers(repository_, parts);
    const Descriptor locked = lock();
    puller().download(parts);
    write_ref(folder_, dflash_ref(name_.quant, wish.model), path_of(parts));
    return path_of(parts);
  }

  Descriptor lock() const {
    std::error_code error;
    fs::create_directories(folder_ / "partial", error);
    if (error) fail("cannot create {}: {}", folder_.string(), error.message());
    const fs::path path = folder_ / "lock";
    Descriptor file = open_or_create(path, 0666);
    if (try_lock_file(file, path)) return file;
    spdlog::info("waiting for another download into {}", folder_.string());
    lock_file(file, path);
    return file;
  }

  fs::path path_of(const std::vector<RemoteFile>& parts) const {
    return folder_ / "files" / parts.front().path;
  }

  std::optional<std::string> fault_of(const HeadChoice& head, std::optional<int64_t> width) const {
    try {
      if (check_headers(repository_, head.files).width == width) return std::nullopt;
      return head.files.front().path + " is for a model of another width";
    } catch (const TransientError&) {
      throw;
    } catch (const Error& error) {
      return options_.wording(message_of(error));
    }
  }

  // Gives the parts of a usable MTP head beside the model, or none. It checks the model's header
  // too.
  std::vector<RemoteFile> head_beside(const FileChoice& model) const {
    const HeaderFacts facts = check_headers(repository_, model.files);
    const std::string& path = model.files.front().path;
    if (facts.has_mtp_head || kind_of_file(path) != FileKind::kModel) return {};
    const auto head = choose_head({name_.owner, name_.repo}, listing_, path);
    if (!head || !head->is_named_after_model) return {};
    const auto fault = fault_of(*head, facts.width);
    if (!fault) return head->files;
    spdlog::warn("the MTP head is not fetched: {}", *fault);
    return {};
  }

  fs::path install_model() const {
    const FileChoice choice = choose_files(name_, listing_);
    std::vector<RemoteFile> head;
    if (!choice.convert_to && !read_model_ref(folder_, choice.quant)) head = head_beside(choice);
    const Descriptor locked = lock();

    std::optional<fs::path> model = read_model_ref(folder_, choice.quant);
    if (!model) {
      model = choice.convert_to ? puller().convert(choice.files, *choice.convert_to, name_.repo)
                                : download_model(choice, head);
      if (choice.convert_to) {
        const fs::path projector = puller().converted_projector(name_.repo);
        write_ref(folder_, projector_ref(*model), fs::exists(projector) ? projector : fs::path());
      }
      write_ref(folder_, model_ref(choice.quant), *model);
    }
    if (name_.quant.empty()) write_ref(folder_, model_ref(""), *model);
    return *model;
  }

  // The head is recorded before the model, which is never fetched again.
  fs::path download_model(const FileChoice& choice, const std::vector<RemoteFile>& head) const {
    std::vector<RemoteFile> files = choice.files;
    files.insert(files.end(), head.begin(), head.end());
    puller().download(files);
    if (!head.empty()) write_ref(folder_, head_ref(choice.quant), path_of(head));
    return path_of(choice.files);
  }

  fs::path install_head(const std::vector<RemoteFile>& parts) const {
    check_quant_is_offered(name_, listing_);
    const Descriptor locked = lock();
    puller().download(parts);
    write_ref(folder_, head_ref(name_.quant), path_of(parts));
    return path_of(parts);
  }

  Puller puller() const { return {repository_, folder_, options_.progress}; }

  const HubName& name_;
  const PullOptions& options_;
  fs::path folder_;
  Repository repository_;
  std::vector<RemoteFile> listing_;
};

}  // namespace

std::optional<fs::path> find_pulled(const HubName& name, const fs::path& cache_dir) {
  return read_model_ref(repository_folder(name, cache_dir), name.quant);
}

std::optional<fs::path> find_pulled_head(const HubName& name, const fs::path& cache_dir) {
  const fs::path folder = repository_folder(name, cache_dir);
  std::optional<fs::path> head = read_ref(folder, head_ref(name.quant));
  for (const char* quant : kDefaultQuants) {
    if (!head && name.quant.empty()) head = read_ref(folder, head_ref(quant));
  }
  return head;
}

fs::path pull(const HubName& name, const PullOptions& options, Wanted wanted) {
  if (const auto model = find_pulled(name, options.cache_dir)) return *model;
  return Installer(name, options).install_model_or_use_default(wanted);
}

std::optional<fs::path> find_pulled_projector(const HubName& name, const fs::path& model,
                                              const fs::path& cache_dir) {
  return read_ref(repository_folder(name, cache_dir), projector_ref(model));
}

std::optional<fs::path> pull_projector(const HubName& name, const fs::path& model,
                                       const PullOptions& options) try {
  if (auto projector = find_pulled_projector(name, model, options.cache_dir)) return projector;
  const fs::path ref = repository_folder(name, options.cache_dir) / "refs" / projector_ref(model);
  const bool has_none = !is_absent(ref) && size_or_zero(ref) == 0;
  if (has_none || !may_take_projector(model)) return std::nullopt;
  return Installer(name, options).install_projector(model);
} catch (const Error& error) {
  spdlog::warn("{} reads no pictures for now, since its projector could not be fetched: {}",
               name.repository(), error.what());
  return std::nullopt;
}

std::optional<fs::path> find_pulled_draft(const HubName& name, const DraftWish& wish,
                                          const fs::path& cache_dir) {
  const fs::path folder = repository_folder(name, cache_dir);
  if (wish.kind == DraftKind::kAuto || wish.kind == DraftKind::kDflash) {
    auto drafter = read_ref(folder, dflash_ref(name.quant, wish.model));
    if (drafter || (wish.kind == DraftKind::kDflash && !names_a_file(name))) return drafter;
  }
  auto head = may_take_head(name, wish) ? find_pulled_head(name, cache_dir) : std::nullopt;
  if (head && width_of_file(*head) == width_of_file(wish.model)) return head;
  if (names_the_model(name, wish, folder)) return std::nullopt;
  auto file = read_ref(folder, model_ref(name.quant));
  const FileKind kind = file ? kind_of_file(file->filename().string()) : FileKind::kModel;
  if (!file || kind == FileKind::kDflash || kind == FileKind::kOtherDrafter) return {};
  // The cache cannot tell whether the repository also has a head, which only the hub knows.
  const bool lacks_head = wish.kind == DraftKind::kMtp && may_take_head(name, wish) &&
                          !holds_mtp_head(gguf::File::open_any_types(*file));
  return lacks_head ? std::nullopt : file;
}

fs::path pull_draft(const HubName& name, const DraftWish& wish, const PullOptions& options) {
  if (const auto draft = find_pulled_draft(name, wish, options.cache_dir)) return *draft;
  return Installer(name, options).install_draft(wish);
}

}  // namespace ternd::hub
