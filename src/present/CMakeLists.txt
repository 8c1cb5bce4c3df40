warpline_module(present analysis PkgConfig::JANSSON)
