warpline_module(format base PkgConfig::ZSTD Threads::Threads)
