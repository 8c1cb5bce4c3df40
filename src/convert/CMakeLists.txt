pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
warpline_protobuf(pprof proto/pprof.proto)
warpline_module(convert format record symbols PkgConfig::YAJL PkgConfig::ZLIB Threads::Threads
	PkgConfig::OTF2 PkgConfig::SQLITE PkgConfig::ZSTD pprof_pb ${CMAKE_DL_LIBS})
