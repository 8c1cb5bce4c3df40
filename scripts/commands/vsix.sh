# shellcheck shell=bash

# vsce brings hundreds of packages, so it is fetched on demand and not listed in package.json.
VSCE=@vscode/vsce@3.9.2

main() {
	(($# == 0)) || usage_error "vsix takes no arguments"
	need_packages vsix
	local stage=$BUILD/vsix output=$BUILD/warpline.vsix
	rm -rf "$stage"
	mkdir -p "$BUILD"
	cp -r "$ROOT/editors/vscode" "$stage"
	cp "$ROOT/LICENSE" "$stage"
	(cd "$stage" && npm exec --yes --ignore-scripts --package "$VSCE" -- \
		vsce package --no-dependencies --allow-missing-repository --out "$output" >&2) ||
		die "vsce failed; it needs Node 20 or newer"
	echo "$output"
}
