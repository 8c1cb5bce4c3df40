warpline_module(base PkgConfig::XXHASH)
