#include "server/cli/commands.h"

#include <filesystem>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/values.h"
#include "engine/commands/convert/convert.h"
#include "server/cli/progress_bar.h"

namespace ternd {
namespace {

struct ConvertArguments {
  std::filesystem::path folder;
  std::filesystem::path output;
  WeightType type = WeightType::kQ8_0;
};

WeightType parse_type(const std::string& text) {
  if (lower_case(text) == "f16") return WeightType::kF16;
  if (lower_case(text) == "q8_0") return WeightType::kQ8_0;
  fail("expected f16 or q8_0, not {}", quote(text));
}

void report_written(const std::filesystem::path& file, WeightType type) {
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(file));
  fmt::print("Wrote {} ({}, {})\n", file.string(), weight_format(type).name, format_size(bytes));
}

void run_convert(const ConvertArguments& arguments) {
  const std::filesystem::path& output = arguments.output;
  {
    ProgressBar bar("Converting");
    convert_model(arguments.folder, arguments.type, output,
                  [&](double fraction) { bar.update(fraction); });
  }
  report_written(output, arguments.type);
  if (!has_projector(arguments.folder)) return;
  const std::filesystem::path projector =
      output.parent_path() / ("mmproj-" + output.filename().string());
  {
    ProgressBar bar("Converting the projector");
    convert_projector(arguments.folder, projector, [&](double fraction) { bar.update(fraction); });
  }
  report_written(projector, WeightType::kF16);
}

}  // namespace

Command convert_command() {
  const auto arguments = std::make_shared<ConvertArguments>();
  std::vector<Option> options = {
      {.names = "folder",
       .value_name = "DIR",
       .help = "A folder with config.json, tokenizer.json and safetensors",
       .set = [=](const std::string& value) { arguments->folder = value; },
       .required = true},
      {.names = "-o,--output",
       .value_name = "FILE",
       .help = "The GGUF file to write",
       .set = [=](const std::string& value) { arguments->output = value; },
       .required = true},
      {.names = "--type",
       .value_name = "TYPE",
       .help = "Of the matrices: f16, or q8_0 (the default)",
       .set = [=](const std::string& value) { arguments->type = parse_type(value); }},
  };
  return {.name = "convert",
          .summary = "Turn a Hugging Face model folder into a GGUF file",
          .example = "ternd convert SmolLM2-1.7B-Instruct --type q8_0 -o smollm2.gguf",
          .options = std::move(options),
          .run = [=] { run_convert(*arguments); }};
}

}  // namespace ternd
