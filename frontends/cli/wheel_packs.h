// The packs that Python's wheels bring, found without starting Python.
#pragma once

namespace mini_infer::cli {

// Appends their folders to MINI_INFER_PACK_PATH, as the Python package's command does.
void add_wheels_to_pack_path();

}  // namespace mini_infer::cli
