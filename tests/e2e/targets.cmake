add_executable(deny_perf e2e/deny_perf.c)
add_executable(hostile_recording e2e/hostile_recording.c)
target_link_libraries(hostile_recording PRIVATE format)
