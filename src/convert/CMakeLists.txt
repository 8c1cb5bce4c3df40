pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
warpline_module(convert format symbols PkgConfig::YAJL PkgConfig::ZLIB Threads::Threads
	${CMAKE_DL_LIBS})
