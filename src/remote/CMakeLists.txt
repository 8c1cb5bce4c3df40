warpline_module(remote base PkgConfig::XXHASH util)
