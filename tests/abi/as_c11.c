#include "mini_infer/abi.h"

_Static_assert(__STDC_VERSION__ == 201112L, "This file must be compiled as C11");

MI_DEFINE_MANIFEST("1.0.0", "cpu", "", MI_RANK_DEFAULT);
