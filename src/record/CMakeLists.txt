warpline_module(record format unwind symbols PkgConfig::LIBELF)
