find_library(LIBIBERTY iberty REQUIRED)
warpline_module(symbols base ${LIBIBERTY})
