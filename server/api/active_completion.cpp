#include "server/api/active_completion.h"

#include <algorithm>
#include <span>

#include "server/api/engine_work.h"
#include "server/api/reply_bounds.h"
#include "server/base/api_error.h"

namespace ternd::api {
namespace {

// A prompt is charged once, so it is computed once: later choices take the first one's pages and
// scores.
GenerationRequest generation_request(const CompletionRequest& request, const Prompt& prompt,
                                     int choice, int max_tokens, const Post& post) {
  const Caller& caller = post.caller;
  GenerationRequest generation{.max_tokens = max_tokens,
                               .sampling = request.sampling,
                               .top_logprobs = request.top_logprobs,
                               .score_prompt = choice == 0 && request.echo && request.top_logprobs,
                               .reuse_cache = choice > 0 || request.reuse_cache,
                               .cache_scope = caller.cache_scope(request.cache_salt),
                               .resume_points = prompt.resume_points,
                               .owner = owner_of(caller),
                               .constraint = prompt.constraint};
  generation.media = prompt.media;
  generation.sampling.seed += choice;
  generation.reports_progress = choice == 0 && request.reports_progress;
  if (!request.ignore_end_tokens) {
    std::vector<Token>& ends = generation.end_tokens;
    ends = post.model().tokenizer.end_tokens();
    ends.insert(ends.end(), request.end_tokens.begin(), request.end_tokens.end());
  }
  return generation;
}

// A tenant that is over a limit does not get to keep a worker busy with its prompts.
const Tenant& within_limits(const CompletionRequest& request, const Post& post) {
  const auto* raw = std::get_if<std::vector<RawPrompt>>(&request.input);
  Meter::check(post.service, *post.caller.tenant,
               (raw != nullptr ? static_cast<int>(raw->size()) : 1) * request.choices);
  check_schema_size(request, post.service.limits);
  return *post.caller.tenant;
}

void check_pictures(const CompletionRequest& request, const Post& post) {
  const std::string scope = post.caller.cache_scope(request.cache_salt);
  for (const SentPicture& picture : request.pictures) {
    try {
      post.service.picture_checker.check(*picture.file, post.caller.tenant->name, scope, post.gone);
    } catch (const Error& error) {
      refuse_picture(picture.path, error.what());
    }
    check_client_is_there(post.gone);
  }
}

// Decoding comes last, so that a request that will be refused costs none.
std::vector<Prompt> prepare_within(CompletionMemory& memory, const CompletionRequest& request,
                                   const Post& post) {
  std::vector<Prompt> prompts = prepare_prompts(request, post.model(), post.caller.tenant->name);
  check_client_is_there(post.gone);
  memory.add_prompts(request, prompts, post.model().tokenizer.size());
  check_pictures(request, post);
  return prompts;
}

}  // namespace

ActiveCompletion::ActiveCompletion(const CompletionRequest& request, const Post& post)
    : service_(post.service),
      model_(post.held),
      tenant_(post.caller.tenant->name),
      received_(post.head.received),
      load_seconds_(post.load_seconds),
      is_streamed_(request.stream),
      reports_progress_(request.reports_progress),
      reports_usage_(request.reports_usage),
      memory_(service_, within_limits(request, post), post.body_bytes),
      prompts_(prepare_within(memory_, request, post)),
      max_tokens_(tokens_allowed(request, prompts_, post)),
      meter_(post, static_cast<int>(prompts_.size()) * request.choices) {
  const Tokenizer& tokenizer = model_->tokenizer;
  for (const Prompt& prompt : prompts_) {
    const auto tokens = std::make_shared<const std::vector<Token>>(prompt.tokens);
    for (int i = 0; i < request.choices; ++i) {
      const int index = static_cast<int>(choices_.size());
      GenerationRequest generation = generation_request(request, prompt, i, max_tokens_, post);
      generation.shared_prompt = tokens;
      choices_.push_back({.generation = model_->engine.submit(std::move(generation), post.wake),
                          .decoder = ChoiceDecoder(index, prompt, request, tokenizer),
                          .prompt_tokens = static_cast<int>(prompt.tokens.size()),
                          .is_first_of_prompt = i == 0});
    }
  }
  unfinished_ = choices_.size();
  join_list(post);
}

ActiveCompletion::~ActiveCompletion() {
  entry_.reset();
  if (unfinished_ > 0) abandon();
}

// A cancellation frees the engine at once, even if the client has stopped reading.
void ActiveCompletion::join_list(const Post& post) {
  RequestStatus status = status_of(post.head, post.caller, model_->name);
  status.prompt_tokens = usage().prompt_tokens;
  status.max_tokens = max_tokens_;
  std::vector<RequestWatch> watches;
  for (const ChoiceState& choice : choices_) watches.push_back(choice.generation.watch());
  RequestList::Controls controls{
      .look = [watches = std::move(watches)] { return look_at(watches); },
      .cancel =
          [this, wake = post.wake] {
            is_cancelled_ = true;
            abandon();
            wake();
          }};
  entry_.emplace(service_.requests, std::move(status), std::move(controls));
}

// What the engine has done is charged, whether or not the client has read it.
void ActiveCompletion::abandon() {
  int64_t unread_tokens = 0;
  for (ChoiceState& choice : choices_) {
    if (choice.decoder.finish()) continue;
    Generation dropped = std::move(choice.generation);
    const GenerationUpdate update = dropped.poll();
    choice.stats = update.stats;
    unread_tokens += std::ssize(update.tokens);
  }
  Usage used = spent();
  used.generated_tokens += unread_tokens;
  meter_.abandon(used, has_failed_);
  unfinished_ = 0;
}

std::vector<Event> ActiveCompletion::poll() {
  if (is_cancelled_) throw cancellation();
  std::vector<Event> events;
  if (unfinished_ > 0 && service_.phase == Service::Phase::kAborting) service_.check_open();
  if (unfinished_ > 0) poll_engine(events);
  if (last_event_ && meter_.settled()) {
    events.push_back(std::move(*last_event_));
    last_event_.reset();
  }
  if (!is_streamed_) memory_.add_events(events);
  return events;
}

void ActiveCompletion::poll_choices(std::vector<Event>& events) {
  std::vector<SampledToken> scores;  // the current prompt's new scores, which its choices share
  bool is_past_prompt = false;
  for (ChoiceState& choice : choices_) {
    if (choice.is_first_of_prompt) {
      scores.clear();
      if (!choice.decoder.finish()) {
        GenerationUpdate update = choice.generation.poll();
        take(update, choice, events);
        scores = std::move(update.prompt_scores);
      }
      is_past_prompt = choice.decoder.finish() || choice.decoder.generated_tokens() > 0;
    } else if (!choice.decoder.finish()) {
      // A later choice's tokens are held back until it has been given all of the prompt's scores.
      GenerationUpdate update = is_past_prompt ? choice.generation.poll() : GenerationUpdate();
      update.prompt_scores = scores;
      take(update, choice, events);
    }
  }
}

void ActiveCompletion::poll_engine(std::vector<Event>& events) {
  poll_choices(events);
  if (unfinished_ > 0) return meter_.charge(spent());
  entry_.reset();
  const bool cut_short = std::ranges::any_of(choices_, [](const ChoiceState& choice) {
    return choice.decoder.finish() == Finish::kLength;
  });
  meter_.close(cut_short ? "length" : "stop", usage());
  last_event_ = std::move(events.back());
  events.pop_back();
}

void ActiveCompletion::take(const GenerationUpdate& update, ChoiceState& choice,
                            std::vector<Event>& events) {
  check_not_given_up(update);
  const int tokens_before = choice.decoder.generated_tokens();
  choice.stats = update.stats;
  const size_t first_event = events.size();
  if (reports_progress_ && choice.is_first_of_prompt) report_progress(choice, events);
  choice.decoder.push(update, events);
  for (Event& event : std::span(events).subspan(first_event)) {
    if (reports_usage_ || event.finish) event.usage = usage_of(choice);
  }
  count_tokens(choice, tokens_before);
  if (!choice.decoder.finish()) return;
  if (!update.finish) choice.generation.stop();
  count_finish(choice);
  meter_.end_sequence();
  --unfinished_;
}

void ActiveCompletion::report_progress(ChoiceState& choice, std::vector<Event>& events) {
  const GenerationStats& stats = choice.stats;
  const int done = std::max(stats.prompt_progress, stats.cached_tokens);
  const bool has_started = stats.prefilled_tokens > 0 || done > 0;
  if (!has_started || done <= choice.reported_progress) return;
  choice.reported_progress = done;
  events.push_back({.choice = static_cast<int>(&choice - choices_.data()),
                    .progress = PromptProgress{choice.prompt_tokens, stats.cached_tokens, done,
                                               stats.prefill_seconds}});
}

void ActiveCompletion::count_tokens(ChoiceState& choice, int tokens_before) {
  int tokens = choice.decoder.generated_tokens() - tokens_before;
  const bool ends_prefill = tokens_before == 0 && (tokens > 0 || choice.decoder.finish());
  if (ends_prefill && choice.is_first_of_prompt)
    metrics_.count_prompt(tenant_, choice.prompt_tokens);
  if (tokens == 0) return;
  if (tokens_before == 0) {
    metrics_.count_first_token(tenant_, seconds_since(received_));
    choice.last_token = http::Clock::now();
    --tokens;
  }
  metrics_.count_later_tokens(tenant_, tokens, seconds_since(choice.last_token));
  choice.last_token = http::Clock::now();
}

void ActiveCompletion::count_finish(const ChoiceState& choice) {
  metrics_.count_tool_parse_failures(choice.decoder.failed_calls());
  metrics_.count_finish(tenant_, {.hit_length = choice.decoder.finish() == Finish::kLength,
                                  .prompt_tokens = choice.prompt_tokens,
                                  .generated_tokens = choice.decoder.generated_tokens(),
                                  .stats = choice.stats,
                                  .total_seconds = seconds_since(received_)});
}

Usage ActiveCompletion::usage_of(const ChoiceState& choice) const {
  return {.prompt_tokens = choice.prompt_tokens,
          .cached_tokens = choice.stats.cached_tokens,
          .generated_tokens = choice.decoder.generated_tokens(),
          .reasoning_tokens = choice.decoder.reasoning_tokens(),
          .drafted_tokens = choice.stats.drafted_tokens,
          .accepted_tokens = choice.stats.accepted_tokens,
          .load_seconds = load_seconds_,
          .queue_seconds = choice.stats.queue_seconds,
          .prefill_seconds = choice.stats.prefill_seconds,
          .decode_seconds = choice.stats.decode_seconds};
}

Usage ActiveCompletion::usage() const {
  Usage usage{.load_seconds = load_seconds_};
  for (const ChoiceState& choice : choices_) {
    if (choice.is_first_of_prompt) {
      usage.prompt_tokens += choice.prompt_tokens;
      usage.cached_tokens += choice.stats.cached_tokens;
    }
    usage.generated_tokens += choice.decoder.generated_tokens();
    usage.reasoning_tokens += choice.decoder.reasoning_tokens();
    usage.drafted_tokens += choice.stats.drafted_tokens;
    usage.accepted_tokens += choice.stats.accepted_tokens;
    usage.queue_seconds = std::max(usage.queue_seconds, choice.stats.queue_seconds);
    usage.prefill_seconds = std::max(usage.prefill_seconds, choice.stats.prefill_seconds);
    usage.decode_seconds = std::max(usage.decode_seconds, choice.stats.decode_seconds);
  }
  return usage;
}

// Like `usage`, but with only as much of each prompt as the engine has reached.
Usage ActiveCompletion::spent() const {
  Usage used = usage();
  for (const ChoiceState& choice : choices_) {
    if (!choice.is_first_of_prompt) continue;
    const int reached = std::max(choice.stats.prefilled_tokens, choice.stats.cached_tokens);
    used.prompt_tokens -= choice.prompt_tokens - reached;
  }
  return used;
}

}  // namespace ternd::api
