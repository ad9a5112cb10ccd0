#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <climits>
#include <csignal>
#include <iostream>
#include <iterator>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "engine/vision/picture_format.h"
#include "server/base/files.h"
#include "server/base/process.h"
#include "server/cli/model_list.h"
#include "server/cli/model_source.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"
#include "server/pictures/picture_file.h"
#include "server/reply/text/text_decoder.h"
#include "server/reply/tool_calls/reply_parser.h"

namespace ternd {
namespace {

constexpr int64_t kMaxPictureBytes = 256 << 20;

struct RunOptions {
  std::optional<std::string> prompt;
  std::string system_prompt;
  int max_tokens = INT_MAX;
  std::optional<uint64_t> seed;
  std::vector<std::string> images;  // their paths
};

using PictureFiles = std::vector<std::shared_ptr<const pictures::PictureFile>>;

std::shared_ptr<const pictures::PictureFile> read_picture(const std::string& path,
                                                          const Config& config) {
  std::string bytes = read_whole_file(path, kMaxPictureBytes);
  try {
    auto file = std::make_shared<const pictures::PictureFile>(std::move(bytes),
                                                              config.server.limits.image_pixels);
    file->check();
    return file;
  } catch (const Error& error) {
    fail("the picture {} cannot be used, since {}", printable(path), error.what());
  }
}

std::atomic<bool> interrupted = false;

// While one exists, Ctrl-C ends the reply instead of the program.
class InterruptibleReply {
 public:
  InterruptibleReply() {
    interrupted = false;
    std::signal(SIGINT, [](int) { interrupted = true; });
  }
  ~InterruptibleReply() { std::signal(SIGINT, SIG_DFL); }
  InterruptibleReply(const InterruptibleReply&) = delete;
  InterruptibleReply& operator=(const InterruptibleReply&) = delete;
};

// Reasoning is dim on a terminal, and anywhere else stands between its tags.
class ReplyPrinter {
 public:
  void print(const std::vector<ReplyPiece>& pieces) {
    for (const ReplyPiece& piece : pieces) {
      show_reasoning(piece.kind == ReplyPiece::Kind::kReasoning);
      std::cout << piece.text << std::flush;
      (shows_reasoning_ ? reply_.reasoning : reply_.content) += piece.text;
    }
  }

  ChatMessage finish() {
    if (shows_reasoning_ && is_terminal_) std::cout << kPlain;
    std::cout << std::endl;
    return std::move(reply_);
  }

 private:
  static constexpr std::string_view kDim = "\x1b[2m";
  static constexpr std::string_view kPlain = "\x1b[0m";

  void show_reasoning(bool shows) {
    if (shows == std::exchange(shows_reasoning_, shows)) return;
    if (shows) {
      std::cout << (is_terminal_ ? kDim : "<think>\n");
    } else {
      std::cout << (is_terminal_ ? kPlain : "\n</think>") << "\n\n";
    }
  }

  bool is_terminal_ = is_terminal(stdout);
  bool shows_reasoning_ = false;
  ChatMessage reply_{.role = Role::kAssistant};
};

// Prints the reply as it comes, and returns it.
ChatMessage generate(const ServedModel& model, const RunOptions& options,
                     const ChatPrompt& prompt) {
  const ReplyRules rules{.reasoning_budget = model.chat_template.reasoning_defaults().budget};
  GenerationRequest request{.prompt = prompt.tokens,
                            .max_tokens = options.max_tokens,
                            .sampling = model.sampling,
                            .end_tokens = model.tokenizer.end_tokens(),
                            .resume_points = prompt.resume_points,
                            .constraint = model.constraints.compile(rules, prompt.format, {}, {})};
  request.media = prompt.media;
  request.sampling.seed = options.seed ? *options.seed : std::random_device()();
  Generation generation = model.engine.submit(std::move(request));

  TextDecoder decoder(model.tokenizer, reply_markup(prompt.format));
  const ToolCatalog no_tools;
  ReplyParser parser(prompt.format, {}, no_tools);
  ReplyPrinter printer;
  int tokens = 0;
  GenerationUpdate update;
  while (!update.finish && !interrupted && std::cout) {
    update = generation.wait();
    for (const SampledToken& sampled : update.tokens) {
      printer.print(parser.push(decoder.push(sampled.token)));
      ++tokens;
    }
  }
  printer.print(parser.push({}, Rest::kNothing));
  ChatMessage reply = printer.finish();
  if (update.finish == FinishReason::kLength && tokens < options.max_tokens) {
    spdlog::warn("the reply was cut short: the context of {} tokens is full",
                 model.engine.limits().context);
  }
  spdlog::debug("{} prompt tokens in {:.2f} s, {} generated in {:.2f} s", prompt.tokens.size(),
                update.stats.prefill_seconds, tokens, update.stats.decode_seconds);
  return reply;
}

Conversation start_conversation(const ServedModel& model, const RunOptions& options) {
  Conversation conversation{.template_kwargs = model.template_kwargs};
  if (!options.system_prompt.empty()) {
    conversation.messages.push_back({Role::kSystem, to_valid_utf8(options.system_prompt)});
  }
  return conversation;
}

// The conversation with one more question and its answer.
Conversation ask(const ServedModel& model, const RunOptions& options, Conversation conversation,
                 const PictureFiles& files, const std::string& question) {
  std::string content;
  for (const auto& file : files) {
    conversation.pictures.marker = model.picture_format->marker();
    content += conversation.pictures.add(std::make_shared<const PicturePrompt>(
        model.picture_format->expand(pictures::as_picture(file))));
  }
  conversation.messages.push_back({Role::kUser, content + to_valid_utf8(question)});
  conversation.messages.push_back(
      generate(model, options, model.chat_template.render(conversation)));
  return conversation;
}

// The pictures go with the first question.
void chat(const ServedModel& model, const RunOptions& options, const PictureFiles& files) {
  std::cout
      << "Ctrl-C stops a reply, /clear forgets the conversation, and /exit or Ctrl-D quits.\n";
  Conversation conversation = start_conversation(model, options);
  for (std::string line; std::cout << "\n> " << std::flush && std::getline(std::cin, line);) {
    if (line == "/exit") return;
    if (line == "/clear") {
      conversation = start_conversation(model, options);
    } else if (!line.empty()) {
      try {
        const InterruptibleReply interruptible;
        conversation = ask(model, options, conversation,
                           conversation.pictures.prompts.empty() ? files : PictureFiles(), line);
      } catch (const Error& error) {
        spdlog::error("{}; /clear starts afresh", error.what());
      }
    }
  }
  std::cout << '\n';
}

void run(Config config, RunOptions options) {
  config.memory.ram_tier = {};  // one conversation has no use for it
  if (!options.prompt && !is_terminal(stdin)) {
    options.prompt.emplace(std::istreambuf_iterator<char>(std::cin),
                           std::istreambuf_iterator<char>());
  }
  if (options.prompt == "") fail("the prompt is empty; pass -p TEXT, or pipe one in");

  PictureFiles files;
  for (const std::string& path : options.images) files.push_back(read_picture(path, config));
  // A run with no picture has no use for a projector that it did not name.
  if (files.empty()) config.projector.is_automatic = false;

  const RunningModel running(config, open_generator(config, "run"));
  const ServedModel& model = running.served();
  if (!files.empty() && model.picture_format == nullptr) {
    fail("--image needs a model with a projector; pass --mmproj FILE");
  }
  if (!options.prompt) {
    chat(model, options, files);
  } else if (running.has_own_template() || !options.system_prompt.empty() || !files.empty()) {
    ask(model, options, start_conversation(model, options), files, *options.prompt);
  } else {
    generate(model, options,
             {.tokens = model.tokenizer.encode(*options.prompt, {.add_special = true})});
  }
}

}  // namespace

Command run_command() {
  const auto options = std::make_shared<RunOptions>();
  Command command{.name = "run",
                  .summary = "Answer one prompt, or chat in the terminal",
                  .example =
                      "ternd run -m model.gguf -p 'Why is the sky blue?' -n 200\n"
                      "ternd run -hf HuggingFaceTB/SmolLM2-1.7B-Instruct"};
  command.options = {
      {"-p,--prompt", "TEXT", "The prompt (default: piped input, or else a chat)",
       [options](const std::string& text) { options->prompt = text; }},
      {"-sys,--system-prompt", "TEXT", "A system message to begin with",
       [options](const std::string& text) { options->system_prompt = text; }},
      {"--image", "FILE", "A picture for the first question; it may be repeated",
       [options](const std::string& text) { options->images.push_back(text); }},
      {"-n,--n-predict,--predict", "N", "Tokens in a reply (default and -1: until it ends)",
       [options](const std::string& text) {
         const int count = parse_int(text, -1, INT_MAX);
         options->max_tokens = count < 0 ? INT_MAX : count;
       }},
      {"-s,--seed", "N", "Makes sampling repeatable (default and -1: random)",
       [options](const std::string& text) {
         const int64_t seed = parse_integer(text, -1, INT64_MAX);
         options->seed = seed < 0 ? std::nullopt : std::optional<uint64_t>(seed);
       }},
  };
  using enum Section;
  const auto use = add_use_option(command);
  const auto read_config =
      add_setting_options(command, {kModel, kDownload, kChat, kEngine, kSampling, kLog});
  command.run = [=] { run(use(read_config()), *options); };
  return command;
}

}  // namespace ternd
