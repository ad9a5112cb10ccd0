#include "server/chat/named_templates.h"

#include <utility>

#include "server/chat/chat_template.h"

// A template refuses a role or an order that its format lacks, so that conversations are reshaped.
namespace ternd {
namespace {

constexpr std::string_view kLlama2 = R"(
{%- set has_system = messages[0].role == 'system' %}
{%- for message in messages[1 if has_system else 0:] %}
  {%- if message.role != loop.cycle('user', 'assistant') %}
    {{- raise_exception('Turns must alternate.') }}
  {%- elif message.role == 'user' %}
    {{- bos_token ~ '[INST] ' }}
    {%- if has_system and loop.first %}
      {{- '<<SYS>>\n' ~ messages[0].content ~ '\n<</SYS>>\n\n' }}
    {%- endif %}
    {{- message.content | trim ~ ' [/INST]' }}
  {%- else %}
    {{- ' ' ~ message.content | trim ~ ' ' ~ eos_token }}
  {%- endif %}
{%- else %}
  {{- raise_exception('There must be a question.') }}
{%- endfor %})";

constexpr std::string_view kLlama3 = R"(
{{- bos_token }}
{%- for message in messages %}
  {{- '<|start_header_id|>' ~ message.role ~ '<|end_header_id|>\n\n' }}
  {{- message.content | trim ~ '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|start_header_id|>assistant<|end_header_id|>\n\n' }}
{%- endif %})";

constexpr std::string_view kMistral = R"(
{{- bos_token }}
{%- for message in messages %}
  {%- if message.role != loop.cycle('user', 'assistant') %}
    {{- raise_exception('Turns must alternate.') }}
  {%- elif message.role == 'user' %}
    {{- '[INST] ' ~ message.content ~ ' [/INST]' }}
  {%- else %}
    {{- ' ' ~ message.content ~ eos_token }}
  {%- endif %}
{%- endfor %})";

constexpr std::string_view kGemma = R"(
{{- bos_token }}
{%- for message in messages %}
  {%- if message.role != loop.cycle('user', 'assistant') %}
    {{- raise_exception('Turns must alternate.') }}
  {%- endif %}
  {{- '<start_of_turn>' ~ loop.cycle('user', 'model') ~ '\n' }}
  {{- message.content | trim ~ '<end_of_turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<start_of_turn>model\n' }}
{%- endif %})";

}  // namespace

std::optional<std::string_view> named_template(std::string_view name) {
  const std::pair<std::string_view, std::string_view> templates[] = {{"chatml", chatml_template()},
                                                                     {"llama2", kLlama2},
                                                                     {"llama3", kLlama3},
                                                                     {"mistral", kMistral},
                                                                     {"gemma", kGemma}};
  for (const auto& [known, source] : templates) {
    if (known == name) return source;
  }
  return std::nullopt;
}

}  // namespace ternd
