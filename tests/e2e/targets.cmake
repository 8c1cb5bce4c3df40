add_executable(deny_perf e2e/deny_perf.c)
