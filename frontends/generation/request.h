#pragma once

#include "frontends/generation/encoder.h"
#include "frontends/generation/model_folder.h"
#include "frontends/generation/sequence.h"

namespace mini_infer::generation {

// Checks all that could otherwise fail in a batch, and take other sequences with it.
// The encoder may be null.
Sequence start_sequence(const Prompt& prompt, const GenerationOptions& options,
                        const ModelFolder& model, const Encoder* encoder);

}  // namespace mini_infer::generation
