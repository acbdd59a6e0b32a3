#include <cstring>

#include "frontends/validator/checks.h"

namespace mini_infer::validator {
namespace {

// The one is a NaN in every float type, and the other a zero.
constexpr uint8_t kOnes = 0xff;
constexpr uint8_t kZeros = 0x00;

void expect_intact_guards(const Buffer* buffer, std::string_view name) {
  if (buffer == nullptr) {
    return;
  }
  const auto [begin, end] = buffer->written();
  if (begin < 0) {
    report("it writes {} bytes before {}", -begin, name);
  }
  if (const ptrdiff_t excess = end - static_cast<ptrdiff_t>(buffer->bytes()); excess > 0) {
    report("it writes {} bytes past the end of {}", excess, name);
  }
}

bool holds(const Buffer& buffer, const Operand& operand) {
  return buffer.bytes() == operand.bytes() &&
         (buffer.bytes() == 0 ||
          std::memcmp(buffer.read().data(), operand.storage.data(), buffer.bytes()) == 0);
}

// Whatever tactic the host may choose must keep within its memory too.
template <class Inspect>
void for_each_tactic(const Exhibit& exhibit, const Inspect& inspect) {
  const Trial untimed(exhibit.specimen, exhibit.format);
  Run run(untimed);
  inspect(run);

  for (const std::string& tactic : untimed.tactics()) {
    with_context([&] { return "the tactic " + tactic; },
                 [&] {
                   const Trial trial(exhibit.specimen, exhibit.format, tactic);
                   Run timed(trial);
                   inspect(timed);
                 });
  }
}

void check_alias(const Exhibit& exhibit, Run& run, const AliasOffer& offer) {
  const Results apart = run.results();
  const Operand& input = run.ports()[offer.input];
  const Buffer& output = *run.buffer(run.input_count() + offer.output);
  const std::string pair = fmt::format("input {} and output {}", offer.input, offer.output);

  // The host passes over an offer that does not fit.
  if (offer.kind == MI_ALIAS_PART ? offer.offset + input.bytes() > output.bytes()
                                  : input.bytes() != output.bytes()) {
    return;
  }

  if (offer.kind == MI_ALIAS_VIEW) {
    if (!holds(output, input)) {
      report("it offers a view, but {} are not the same bytes", pair);
    }
  } else if (!exhibit.specimen.node().inputs[offer.input]->constant) {
    exhibit.expect_same(run.results({.alias = offer}), apart,
                        fmt::format("it offers to let {} share memory, but is then wrong", pair));
  }
}

}  // namespace

bool check_guards(const Exhibit& exhibit) {
  for_each_tactic(exhibit, [](Run& run) {
    run.results();
    for (size_t port = run.input_count(); port < run.ports().size(); ++port) {
      expect_intact_guards(run.buffer(port), fmt::format("output {}", port - run.input_count()));
    }
    expect_intact_guards(run.workspace(), "its workspace");
  });
  return true;
}

bool check_bounds(const Exhibit& exhibit) {
  if (!has_address_sanitizer()) {
    return false;
  }

  for_each_tactic(exhibit, [](Run& run) {
    run.allocate();
    std::vector<const Buffer*> buffers = {run.workspace()};
    for (size_t port = 0; port < run.ports().size(); ++port) {
      buffers.push_back(run.buffer(port));
    }
    std::erase(buffers, nullptr);

    const auto forbid_guards = [&](bool forbid) {
      for (const Buffer* buffer : buffers) {
        buffer->forbid_guards(forbid);
      }
    };
    forbid_guards(true);
    const Status status = capture([&] { run.enqueue(); });
    forbid_guards(false);
    status.check();
  });
  return true;
}

bool check_unwritten(const Exhibit& exhibit) {
  for_each_tactic(exhibit, [&](Run& run) {
    const Results clean = run.results({kZeros, kZeros, kZeros});
    exhibit.expect_same(run.results({kOnes, kZeros, kZeros}), clean,
                        "it leaves an output unwritten, or reads it first");
    exhibit.expect_same(run.results({kZeros, kOnes, kZeros}), clean,
                        "it reads workspace that it has not written");
    exhibit.expect_same(run.results({kZeros, kZeros, kOnes}), clean, "it reads outside an input");
  });
  return true;
}

bool check_inputs(const Exhibit& exhibit) {
  for_each_tactic(exhibit, [](Run& run) {
    run.results();
    for (size_t port = 0; port < run.input_count(); ++port) {
      const Buffer* input = run.buffer(port);
      if (input != nullptr && !holds(*input, run.ports()[port])) {
        report("it changes input {}", port);
      }
      expect_intact_guards(input, fmt::format("input {}", port));
    }
  });
  return true;
}

bool check_addresses(const Exhibit& exhibit) {
  const Trial trial(exhibit.specimen, exhibit.format);
  Run run(trial);
  const Results first = run.results();
  exhibit.expect_same(run.results({.least_aligned = true}), first,
                      "a second run, at other addresses, differs from the first");
  return true;
}

bool check_aliases(const Exhibit& exhibit) {
  bool offers_any = false;
  for_each_tactic(exhibit, [&](Run& run) {
    for (const AliasOffer& offer : run.alias_offers()) {
      check_alias(exhibit, run, offer);
      offers_any = true;
    }
  });
  return offers_any;
}

}  // namespace mini_infer::validator
