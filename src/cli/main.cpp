#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.hpp"

namespace tilemint::cli {

std::string Request::text() const {
  std::string joined;
  for (const std::string& word : words) joined += (joined.empty() ? "" : " ") + word;
  return joined;
}

std::vector<Problem> Request::problems() const {
  if (words.empty() == list.empty()) {
    throw BadUsage("give either a problem, such as 'gemm m=4096 n=4096 k=4096 dtype=bf16', or --list FILE");
  }
  auto found = from_command_line([&] { return list.empty() ? Problem::parse(text()) : Problem::read(list); });
  if (found.empty()) throw BadUsage(fmt::format("{} holds no problem", list.empty() ? "the command line" : list));
  return found;
}

void check_settings() {
  for (const Setting& setting : list_settings()) {
    if (!setting.problem.empty()) throw std::runtime_error(setting.problem);
  }
}

namespace {

int parse_and_run(int count, char** words) {
  Request request;
  CLI::App app("Generates, caches and runs GPU kernels.", "tilemint");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(0, 1);
  CLI::App* const info_command =
      app.add_subcommand("info", "Show the GPUs, driver, compilers and settings, and what is missing");
  CLI::App* const compile_command = app.add_subcommand("compile", "Compile kernels into the cache; needs no GPU");
  CLI::App* const run_command =
      app.add_subcommand("run", "Run problems on random inputs, check the results and time them");
  for (CLI::App* command : {compile_command, run_command}) {
    command->add_option("problem", request.words, "A problem line, such as: gemm m=4096 n=4096 k=4096 dtype=bf16");
    command->add_option("--list", request.list, "A file of problem lines")->type_name("FILE");
  }
  for (CLI::App* command : {info_command, compile_command, run_command})
    command->add_flag("--json", request.json, "Print JSON");
  const auto add_repeated = [&](const std::string& name, std::vector<std::string>& values, const std::string& help) {
    return compile_command->add_option(name, values, help + "; may be repeated")->allow_extra_args(false);
  };
  CLI::Option* const source = compile_command->add_option("--source", request.source,
                                                          "A source file; then give 'name<arguments>' for the problem");
  source->type_name("FILE")->excludes("--list");
  add_repeated("-I,--include", request.include_folders, "A folder of headers")->type_name("FOLDER")->needs(source);
  add_repeated("-D,--define", request.defines, "A macro")->type_name("NAME=VALUE")->needs(source);
  add_repeated("--link", request.link, "Source, .ptx, or LTO-IR (.ltoir, .fatbin, .o) to link in")
      ->type_name("FILE")
      ->needs(source);
  add_repeated("--target", request.targets, "Such as sm_90a, instead of the first GPU")->type_name("TARGET");
  compile_command->add_option("--cubin", request.cubin, "Write the main kernel's cubin here")->type_name("FILE");
  run_command->add_option("--device", request.device, "The GPU's index");

  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (info_command->parsed()) return info(request);
  check_settings();
  if (compile_command->parsed()) return compile(request);
  if (run_command->parsed()) return run(request);
  fmt::print(stderr, "{}", app.help());
  return 2;
}

}  // namespace
}  // namespace tilemint::cli

int main(int count, char** words) {
  try {
    const int status = tilemint::cli::parse_and_run(count, words);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilemint: %s\n", error.what());
    return dynamic_cast<const tilemint::cli::BadUsage*>(&error) != nullptr ? 2 : 1;
  }
}
