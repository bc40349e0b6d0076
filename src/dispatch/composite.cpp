#include "dispatch/composite.hpp"

#include "base/text.hpp"
#include "driver/device_fault.hpp"
#include "runtime/scratch.hpp"

namespace tilemint::dispatch {
namespace {

class CompositeProblem final : public detail::AnyProblem {
 public:
  CompositeProblem(std::vector<Problem> calls, std::size_t own_bytes)
      : calls_(std::move(calls)), own_bytes_(own_bytes) {}

  [[nodiscard]] std::string line() const override {
    std::vector<std::string> lines;
    for (const Problem& call : calls_) {
      if (std::ranges::count(lines, call.line()) == 0) lines.push_back(call.line());
    }
    return join(lines, "\n");
  }
  void for_each(const std::function<void(const AnyProblem&)>& visit) const override {
    for (const Problem& call : calls_) visit(state_of(call));
  }
  [[nodiscard]] Needs needs(const Target& target) const override {
    Needs all;
    for (const Problem& call : calls_) {
      const Needs own = state_of(call).needs(target);
      all.scratch_bytes = std::max(all.scratch_bytes, own.scratch_bytes);
      for (const Kernel& kernel : own.kernels) {
        if (std::ranges::none_of(all.kernels,
                                 [&](const Kernel& other) { return &state_of(other) == &state_of(kernel); }))
          all.kernels.push_back(kernel);
      }
    }
    all.scratch_bytes += own_bytes_;
    return all;
  }
  void load(StreamRef stream) const override {
    for (const Problem& call : calls_) state_of(call).load(stream);
  }
  [[nodiscard]] Trial run(StreamRef /*stream*/) const override {
    refuse("this problem is made of several, which are run one by one from their lines:\n{}", line());
  }
  [[nodiscard]] Tuning tune(StreamRef stream, const TuneOptions& options) const override {
    Tuning all{line(), "", ""};
    for (const Problem& call : calls_) {
      const Tuning own = state_of(call).tune(stream, options);
      all.best_us += own.best_us;
      all.default_us += own.default_us;
      all.tried += own.tried;
      all.rejected += own.rejected;
    }
    return all;
  }

 private:
  std::vector<Problem> calls_;
  std::size_t own_bytes_;
};

}  // namespace

Problem Composite::problem(const Compose& compose) {
  Composite dry;
  compose(dry);
  return from_state<Problem>(std::make_shared<const CompositeProblem>(std::move(dry.problems_), dry.taken_));
}

void Composite::queue(StreamRef stream, const Signature& call, const Compose& compose) {
  Composite dry;
  compose(dry);
  const driver::CallScope scope(stream.device());
  check_memory(stream, call);
  const std::size_t own = dry.taken_;
  const Scratch lent = call.scratch();
  const std::size_t needed =
      lent.data == nullptr ? own : CompositeProblem(dry.problems_, own).needs(stream.target()).scratch_bytes;
  const runtime::CallScratch memory(stream, lent, needed, call.name());
  Composite real;
  real.stream_ = stream;
  real.data_ = static_cast<std::byte*>(memory.data());
  if (lent.data != nullptr && needed > own) real.spare_ = {real.data_ + own, needed - own};
  compose(real);
}

Tensor Composite::scratch(DType dtype, Dims extents, bool is_dense) {
  std::vector padded(extents.begin(), extents.end());
  const auto size = static_cast<std::int64_t>(size_of(dtype));
  if (!is_dense) padded.back() = round_up(padded.back(), 16 / size);
  const Tensor whole(data_ + taken_, dtype, padded);
  taken_ += static_cast<std::size_t>(round_up(whole.size() * size, runtime::scratch_alignment));
  return is_dense ? whole : whole.slice(-1, 0, extents.back());
}

}  // namespace tilemint::dispatch
