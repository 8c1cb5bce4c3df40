add_executable(synthesize viewer/synthesize.c)
target_link_libraries(synthesize PRIVATE format)
