warpline_module(unwind base PkgConfig::LIBELF)
