# The build tree has the layout of an installed one, so the program finds its agent in both.
set(WARPLINE_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(WARPLINE_AGENT_DIR ${PROJECT_BINARY_DIR}/lib/warpline)

# Everything that runs outside the measured program links this.
add_library(warpline_host INTERFACE)
if(WARPLINE_SANITIZE)
	set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
	target_compile_options(warpline_host INTERFACE ${sanitizers} -fno-omit-frame-pointer)
	target_link_options(warpline_host INTERFACE ${sanitizers})
	target_compile_definitions(warpline_host INTERFACE WARPLINE_SANITIZE)
endif()
if(WARPLINE_FUZZ)
	target_compile_options(warpline_host INTERFACE -fsanitize=fuzzer-no-link -gline-tables-only)
endif()

# Optimising sanitized code takes four times as long as compiling it. Only these modules must keep
# up with a running program, or with large recordings.
function(warpline_spare_optimiser target)
	if(WARPLINE_SANITIZE AND NOT target MATCHES "^(base|format|unwind|symbols|record|model)$")
		target_compile_options(${target} PRIVATE -O0)
	endif()
endfunction()

# warpline_module(NAME LIBRARY...): a static library of every C file in and under this folder.
function(warpline_module name)
	file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
	add_library(${name} STATIC ${sources})
	target_link_libraries(${name} PUBLIC warpline_host ${ARGN})
	warpline_spare_optimiser(${name})
endfunction()

# --host copies a build to another machine with its libraries in lib/, to which WAY leads. Unlike
# RUNPATH, RPATH also serves the libraries of those libraries.
function(warpline_find_copied_libraries target way)
	# Otherwise CMake leaves an empty entry, which makes the loader search the current folder.
	set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
		INSTALL_RPATH_USE_LINK_PATH ON)
	set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${way}")
	target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endfunction()
