find_library(LIBPFM pfm REQUIRED)
warpline_module(record format unwind symbols PkgConfig::LIBELF ${LIBPFM} m)
