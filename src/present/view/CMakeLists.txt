# The server is not part of the program; see http.h.
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
add_library(warpline-http MODULE http/http.c)
target_link_libraries(warpline-http PRIVATE PkgConfig::MICROHTTPD warpline_host)
set_target_properties(warpline-http PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${WARPLINE_AGENT_DIR}/view)
get_target_property(sources present SOURCES)
list(FILTER sources EXCLUDE REGEX "/view/http/")
set_target_properties(present PROPERTIES SOURCES "${sources}")

set(web ${PROJECT_SOURCE_DIR}/web)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
file(GLOB files CONFIGURE_DEPENDS ${web}/*.js ${web}/*.css ${web}/*.html ${web}/*.svg)
add_custom_command(OUTPUT assets.c DEPENDS ${files} ${embed} VERBATIM
	COMMAND ${CMAKE_COMMAND} -DFOLDER=${web} -DOUTPUT=assets.c -P ${embed})
add_library(view_assets STATIC assets.c)
set_property(TARGET present APPEND PROPERTY LINK_LIBRARIES view_assets)
set_property(TARGET present APPEND PROPERTY INTERFACE_LINK_LIBRARIES view_assets)
