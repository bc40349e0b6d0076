#include "workloads/warm_up.hpp"

#include <set>
#include <system_error>

#include "base/access.hpp"
#include "base/os/interrupt.hpp"
#include "base/os/parallel.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/layers.hpp"
#include "runtime/maintenance.hpp"

namespace tilemint {
namespace workloads {
namespace {

/// Only a bundle made from the cache would miss it, so a failure passes in silence.
void keep_list(std::string lines) {
  const cache::Store store = runtime::writable_store();
  const cache::Entry entry = runtime::list_entry(std::move(lines));
  try {
    if (!store.folder().root().empty() && !store.find(entry.key)) store.put_or_throw(entry);
  } catch (const std::system_error&) {
  }
}

}  // namespace

std::vector<Needed> needed_kernels(const std::vector<Problem>& problems, const Target& target) {
  std::vector<Needed> all;
  std::set<const detail::KernelState*> seen;  // operations make each of their kernels once
  for (const Problem& problem : problems) {
    check_interrupt_in_loop();
    for (const Kernel& kernel : problem.kernels(target)) {
      if (seen.insert(&state_of(kernel)).second) all.push_back({kernel, problem.line()});
    }
  }
  return all;
}

std::string lines_of(const std::vector<Problem>& problems) {
  std::string text;
  std::set<Digest> seen;
  for (const Problem& problem : problems) {
    check_interrupt_in_loop();
    if (const std::string line = problem.line(); seen.insert(Digest::of(line)).second) text.append(line) += '\n';
  }
  return text;
}

}  // namespace workloads

std::vector<Kernel> distinct_kernels(const std::vector<Problem>& problems, const Target& target) {
  std::vector<Kernel> kernels;
  for (const workloads::Needed& needed : workloads::needed_kernels(problems, target)) kernels.push_back(needed.kernel);
  return kernels;
}

std::vector<Binary> workloads::compile_all(const std::vector<Problem>& problems, const Target& target,
                                           const CompileCallback& each) {
  const std::vector<workloads::Needed> all = workloads::needed_kernels(problems, target);
  std::vector<Binary> binaries(all.size());
  const auto work = [&](std::size_t i) {
    const runtime::ProblemScope problem_scope(all[i].line, target);
    binaries[i] = all[i].kernel.compile(target);
  };
  in_parallel(all.size(), work, [&](std::size_t i) {
    if (each) each(binaries[i], i + 1, all.size());
  });
  // A kernel's entry has the line that it was compiled for, so one problem whose kernel is new needs no list.
  if (!all.empty() && (problems.size() > 1 || binaries[0].from_cache))
    workloads::keep_list(workloads::lines_of(problems));
  return binaries;
}

std::vector<Binary> compile(const std::vector<Problem>& problems, const Target& target, const CompileCallback& each) {
  std::vector<Binary> binaries = workloads::compile_all(problems, target, each);
  runtime::flush_kernels(binaries);
  return binaries;
}

void prepare(StreamRef stream, const std::vector<Problem>& problems,
             const std::function<void(std::size_t, std::size_t)>& progress) {
  const std::vector<workloads::Needed> all = workloads::needed_kernels(problems, stream.target());
  const auto work = [&](std::size_t i) {
    const runtime::ProblemScope problem_scope(all[i].line, stream.target());
    try {
      all[i].kernel.prepare(stream.device());
    } catch (const Error& error) {  // it comes again below, unless this GPU does without the kernel
      rethrow_if_interrupt(error);
    }
  };
  in_parallel(all.size(), work, [&](std::size_t i) {
    if (progress) progress(i + 1, all.size());
  });
  for (const Problem& problem : problems) {
    check_interrupt_in_loop();
    problem.prepare(stream);
  }
}

}  // namespace tilemint
