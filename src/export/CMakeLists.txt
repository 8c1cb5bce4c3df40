pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
warpline_protobuf(perfetto perfetto.proto)
warpline_module(export present convert PkgConfig::OTF2 PkgConfig::ZLIB perfetto_pb pprof_pb)
