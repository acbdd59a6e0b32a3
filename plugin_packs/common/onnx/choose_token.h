// ChooseToken(logits [B, ..., V], settings [B, 5], penalised [B, *], banned [B, *]) -> int64 [B]
//
// Samples a token for each row, as Transformers does: the penalty, then the temperature, top_k and
// top_p. Tokens that tie with the last one kept are kept too. The result is -1 where a logit is NaN
// or +inf, or where all are -inf.
//
// The two lists are int32. An entry that names no token, such as -1, is padding.
#pragma once

#include "mini_infer/sdk/rewrite.h"
#include "plugin_packs/common/onnx/stock_domain.h"

namespace mini_infer::onnx_ops {

inline constexpr sdk::Operator kChooseToken{kStockDomain, "ChooseToken", 1};

struct ChooseTokenPorts {
  enum Input { kLogits, kSettings, kPenalised, kBanned };

  // The columns of the settings, which are float64. The caller draws the random number, from
  // [0, 1), so that a row's token does not depend on its place in the batch.
  enum Setting { kTemperature, kTopK, kTopP, kPenalty, kDraw, kSettingCount };
};

}  // namespace mini_infer::onnx_ops
