#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "cli/commands.hpp"

namespace tilemint::cli {

void check_settings() {
  for (const Setting& setting : list_settings()) {
    if (!setting.problem.empty()) throw std::runtime_error(setting.problem);
  }
}

namespace {

CLI::App* add_cache_command(CLI::App& app, Request& request) {
  CLI::App* const command = app.add_subcommand("cache", "Look after the cache, and make and open bundles");
  command->require_subcommand(1);
  command->add_subcommand("stats", "Show what the cache holds");
  command->add_subcommand("verify", "Read every file, and take the damaged ones out of use");
  command->add_subcommand("prune", "Remove the least recently used kernels")
      ->add_option("--size", request.size, "What may stay, such as 500M, instead of the setting")
      ->type_name("SIZE");
  command->add_subcommand("clear", "Remove all kernels")
      ->add_flag("--tuning", request.with_tuning, "And the tuning records too");
  CLI::App* const exporter = command->add_subcommand("export", "Write the kernels and tuning records as one bundle");
  CLI::App* const importer = command->add_subcommand("import", "Add a bundle to the cache");
  for (CLI::App* verb : {exporter, importer}) verb->add_option("FILE", request.bundle, "The bundle")->required();
  CLI::Option* const list =
      exporter->add_option("--list", request.list, "Just what these problems need: a file of lines, or a bundle")
          ->type_name("FILE");
  exporter->add_option("--target", request.targets, "Such as sm_90a; may be repeated")
      ->type_name("TARGET")
      ->allow_extra_args(false)
      ->needs(list);
  for (CLI::App* verb : command->get_subcommands({})) verb->add_flag("--json", request.json, "Print JSON");
  return command;
}

int parse_and_run(int count, char** words) {
  Request request;
  CLI::App app("Generates, caches and runs GPU kernels.", "tilemint");
  app.set_version_flag("--version", std::string(version()));
  std::vector<std::string> toolkit_folders;
  app.add_option("--add-toolkit-folder", toolkit_folders, "Look for the compilers here too, last; may be repeated")
      ->type_name("FOLDER")
      ->allow_extra_args(false);
  app.require_subcommand(0, 1);
  CLI::App* const info_command =
      app.add_subcommand("info", "Show the GPUs, driver, compilers and settings, and what is missing");
  CLI::App* const compile_command = app.add_subcommand("compile", "Compile kernels into the cache; needs no GPU");
  CLI::App* const run_command =
      app.add_subcommand("run", "Run problems on random inputs, check the results and time them");
  CLI::App* const tune_command =
      app.add_subcommand("tune", "Find and store the fastest plans for problems on this GPU");
  CLI::App* const selftest_command =
      app.add_subcommand("selftest", "Check every operation on this GPU, and write a report");
  selftest_command->add_option("--report", request.report, "Where to write it")
      ->type_name("FILE")
      ->capture_default_str();
  CLI::App* const cache_command = add_cache_command(app, request);
  for (CLI::App* command : {compile_command, run_command, tune_command}) {
    command->add_option("problem", request.words, "A problem line, such as: gemm m=4096 n=4096 k=4096 dtype=bf16");
    command->add_option("--list", request.list, "A file of problem lines, or a bundle")->type_name("FILE");
  }
  for (CLI::App* command : {info_command, compile_command, run_command, tune_command, selftest_command})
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
  for (CLI::App* command : {run_command, tune_command, selftest_command})
    command->add_option("--device", request.device, "The GPU's index");
  tune_command->add_option("--seconds", request.seconds, "The budget for each problem")->check(CLI::Range(0.0, 1e6));

  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  for (const std::string& folder : toolkit_folders) add_toolkit_folder(folder);
  if (info_command->parsed()) return info(request);
  check_settings();
  if (compile_command->parsed()) return compile(request);
  if (run_command->parsed()) return run(request);
  if (tune_command->parsed()) return tune(request);
  if (selftest_command->parsed()) return selftest(request);
  if (cache_command->parsed()) return cache(request, cache_command->get_subcommands().at(0)->get_name());
  fmt::print(stderr, "{}", app.help());
  return 2;
}

}  // namespace
}  // namespace tilemint::cli

int main(int count, char** words) {
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on the size of files is then a failed write, like a full disk
  tilemint::cli::end_cleanly_on_signals();
  try {
    const int status = tilemint::cli::parse_and_run(count, words);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    std::fputs("tilemint: the host is out of memory\n", stderr);
    return 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilemint: %s\n", error.what());
    return dynamic_cast<const tilemint::cli::BadUsage*>(&error) != nullptr ? 2 : 1;
  }
}
