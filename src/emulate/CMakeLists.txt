pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
set(libraries PkgConfig::LZ4 PkgConfig::ZSTD PkgConfig::XXHASH Threads::Threads m)

# The hot code is built once for any processor and once for AVX2; the command picks a library.
file(GLOB hot CONFIGURE_DEPENDS exec/ops/*.c check/order.c check/races.c check/shortcuts.c
	exec/access.c exec/exchange.c exec/gang.c exec/pattern.c
	exec/sync.c exec/undefined.c exec/warp.c)
file(GLOB_RECURSE cold CONFIGURE_DEPENDS ptx/*.c exec/*.c check/*.c)
list(REMOVE_ITEM cold ${hot})
# Each operation must round once, and as the instruction says.
set(exact -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
	list(APPEND exact -ftree-vectorize -fvect-cost-model=dynamic -fpeel-loops -Wno-psabi)
else()
	list(APPEND exact -Wno-pass-failed)
endif()

# emulator_objects(NAME SOURCE...): code for other people's processes, so never sanitized.
function(emulator_objects name)
	add_library(${name} OBJECT ${ARGN})
	set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
	target_link_libraries(${name} PUBLIC ${libraries})
endfunction()

emulator_objects(emulator-cold ${cold})
set(variants portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
	list(APPEND variants avx2)
	set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
endif()
foreach(variant IN LISTS variants)
	emulator_objects(emulator-${variant} ${hot})
	target_compile_options(emulator-${variant} PRIVATE ${exact} ${${variant}_flags})
endforeach()
# These builds hardly run this variant, which takes long to optimise.
if((WARPLINE_SANITIZE AND avx2_flags) OR (CMAKE_CROSSCOMPILING AND CMAKE_BUILD_TYPE STREQUAL None))
	target_compile_options(emulator-portable PRIVATE -O0)
endif()

# For the tests, and for whatever runs kernels in Warpline's own process.
if(WARPLINE_SANITIZE)
	add_library(emulate STATIC ${cold} ${hot})
	target_compile_options(emulate PRIVATE ${exact} -O0) # optimising it takes far longer than its tests
else()
	add_library(emulate STATIC $<TARGET_OBJECTS:emulator-cold> $<TARGET_OBJECTS:emulator-portable>)
endif()
target_link_libraries(emulate PUBLIC base ${libraries})

if(NOT TARGET cuda_headers)
	return()
endif()
file(GLOB api CONFIGURE_DEPENDS cuda/*.c debug/*.c ${PROJECT_SOURCE_DIR}/src/base/*.c)
emulator_objects(emulator-api ${api})
target_link_libraries(emulator-api PUBLIC cuda_headers PkgConfig::LIBELF ${CMAKE_DL_LIBS})
include(driver_functions.cmake)
list_driver_functions(${CMAKE_CURRENT_BINARY_DIR}/generated/driver_functions.inc)
target_include_directories(emulator-api SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_target(warpline-emulator)
foreach(variant IN LISTS variants)
	set(name warpline-emulator-${variant})
	add_library(${name} SHARED)
	target_link_libraries(${name} PRIVATE emulator-api emulator-cold emulator-${variant})
	set_target_properties(${name} PROPERTIES NO_SONAME ON
		LIBRARY_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR}/emulate)
	# Under the driver's name, it is what the program finds when it asks for the driver.
	target_link_options(${name} PRIVATE
		LINKER:-soname,libcuda.so.1,-Bsymbolic,-z,now,-z,nodelete,-z,defs,--as-needed)
	warpline_find_copied_libraries(${name} ../..)
	add_dependencies(warpline-emulator ${name})
endforeach()
