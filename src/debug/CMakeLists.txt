pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)
warpline_module(debug record present PkgConfig::LIBEDIT Threads::Threads)
