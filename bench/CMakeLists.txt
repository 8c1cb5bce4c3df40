add_executable(synthesize viewer/synthesize.c)
target_link_libraries(synthesize PRIVATE format)
add_executable(replicate ranks/replicate.c)
target_link_libraries(replicate PRIVATE format)
