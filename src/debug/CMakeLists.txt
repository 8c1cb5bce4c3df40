pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(NETTLE REQUIRED IMPORTED_TARGET nettle)
warpline_module(debug record present emulate m PkgConfig::NETTLE PkgConfig::LIBEDIT Threads::Threads)
