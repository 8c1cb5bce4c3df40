# Stepping through a lazy binding is what covers the PLT and the loader's resolver.
target_link_options(unwind_walk_test PRIVATE -Wl,-z,lazy)
target_link_libraries(unwind_walk_test PRIVATE ${CMAKE_DL_LIBS})
