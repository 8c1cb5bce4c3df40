warpline_module(present analysis PkgConfig::JANSSON)
add_subdirectory(view)
