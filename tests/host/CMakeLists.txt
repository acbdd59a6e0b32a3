# These link the core alone, which shows that it needs no importer.
mini_infer_add_test(host_tests LINK mini_infer_core_private DEPENDS stock_packs toy_device)
set_target_properties(host_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(host_tests PRIVATE -O0)
target_compile_definitions(host_tests PRIVATE
  STOCK_PACKS="${MINI_INFER_PACK_DIR}"
  TOY_PACKS="$<TARGET_FILE_DIR:toy_device>")
