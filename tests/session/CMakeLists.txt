mini_infer_add_test(session_tests LINK MiniInfer::host DEPENDS stock_packs)
target_compile_options(session_tests PRIVATE -O0)
