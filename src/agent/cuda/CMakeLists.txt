option(WARPLINE_CUDA "Build CUDA tracing, if its headers are found" ON)
set(WARPLINE_CUDA_INCLUDE "" CACHE STRING "Folders with the CUDA, CUPTI and NVTX headers")
if(NOT WARPLINE_CUDA)
	return()
endif()

set(folders ${WARPLINE_CUDA_INCLUDE})
if(NOT folders)
	foreach(toolkit IN ITEMS $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /opt/cuda)
		list(APPEND folders ${toolkit}/include ${toolkit}/extras/CUPTI/include)
	endforeach()
endif()
set(includes "")
foreach(header IN ITEMS cuda.h cupti_activity.h nvtx3/nvToolsExt.h)
	unset(found CACHE)
	find_path(found ${header} HINTS ${folders})
	if(NOT found)
		message(STATUS "CUDA tracing is left out: ${header} was not found")
		return()
	endif()
	list(APPEND includes ${found})
endforeach()
unset(found CACHE)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${includes})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(warpline-cuda SHARED ${sources})
set_target_properties(warpline-cuda PROPERTIES
	LIBRARY_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR}
	C_VISIBILITY_PRESET hidden
	BUILD_WITH_INSTALL_RPATH ON
	INSTALL_RPATH $ORIGIN)
target_compile_options(warpline-cuda PRIVATE -O2 -fno-plt)
target_link_options(warpline-cuda PRIVATE LINKER:-z,now,-z,nodelete,-z,defs,--as-needed)
target_link_libraries(warpline-cuda PRIVATE
	cuda_headers warpline-agent Threads::Threads ${CMAKE_DL_LIBS})

unset(found CACHE)
find_path(found cupti_range_profiler.h PATHS ${includes} NO_DEFAULT_PATH)
if(found)
	# cupti_profiler_host.h is C, but includes the C++ header <string>.
	file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty/string CONTENT "")
	target_include_directories(cuda_headers SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/empty)
	file(GLOB collectors CONFIGURE_DEPENDS collect/*.c)
	list(FILTER collectors EXCLUDE REGEX "/probe\\.c$")
	target_sources(warpline-cuda PRIVATE ${collectors})
	target_compile_definitions(warpline-cuda PRIVATE WARPLINE_COLLECTORS)

	add_executable(gpu-probe collect/probe.c)
	set_target_properties(gpu-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR})
	target_link_libraries(gpu-probe PRIVATE cuda_headers ${CMAKE_DL_LIBS})
	add_dependencies(warpline-cuda gpu-probe)
else()
	message(STATUS "GPU sampling and counters are left out: they need CUPTI 12.6's headers")
endif()
unset(found CACHE)
