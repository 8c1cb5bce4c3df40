warpline_module(model format PkgConfig::SQLITE)
