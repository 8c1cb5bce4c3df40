pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(LZMA REQUIRED IMPORTED_TARGET liblzma)
pkg_check_modules(CAPSTONE REQUIRED IMPORTED_TARGET capstone)
find_library(LIBIBERTY iberty REQUIRED)
find_library(ZYDIS Zydis REQUIRED)
find_path(DEBUGINFOD_HEADERS elfutils/debuginfod.h REQUIRED) # the library is loaded at run time

warpline_module(symbols base PkgConfig::LIBDW PkgConfig::LIBELF PkgConfig::DEFLATE PkgConfig::ZSTD
	PkgConfig::LZMA PkgConfig::CAPSTONE ${ZYDIS} ${LIBIBERTY} Threads::Threads ${CMAKE_DL_LIBS})
# A program uses one of the two disassemblers, and should not pay for loading the other.
target_link_options(symbols INTERFACE LINKER:--as-needed)
