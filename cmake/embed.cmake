# cmake -DFOLDER=… -DOUTPUT=… -P embed.cmake: writes the page's files as C; see view/assets.h.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.js ${FOLDER}/*.css ${FOLDER}/*.html ${FOLDER}/*.svg)
set(code "#include \"present/view/assets.h\"\n\nconst struct asset view_assets[] = {\n")
foreach(name IN LISTS names)
	file(READ ${FOLDER}/${name} bytes HEX)
	string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
	string(APPEND code "\t{ \"${name}\", \"${bytes}\" },\n")
endforeach()
file(WRITE ${OUTPUT} "${code}\t{ 0 },\n};\n")
