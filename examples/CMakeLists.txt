add_executable(sieve sieve.c)
