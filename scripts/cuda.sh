# shellcheck shell=bash
# Finds the CUPTI and NVTX headers. No CUDA library is needed to build.

# Prints the folders with the headers of a toolkit or a conda environment, as a CMake list.
cuda_headers_in() {
	local include extras=$1/extras/CUPTI/include
	for include in "$1/include" "$1"/targets/*/include; do
		[[ -f $include/cuda.h && -f $include/nvtx3/nvToolsExt.h ]] || continue
		if [[ -f $include/cupti.h ]]; then
			echo "$include"
			return
		elif [[ -f $extras/cupti.h ]]; then
			echo "$include;$extras"
			return
		fi
	done
	return 1
}

# CUDA_HOME, when set, is the only toolkit that counts.
toolkit_cuda_headers() {
	if [[ ${CUDA_HOME:-} ]]; then
		cuda_headers_in "$CUDA_HOME"
		return
	fi
	local nvcc
	if nvcc=$(command -v nvcc); then
		cuda_headers_in "$(dirname "$(dirname "$(readlink -f "$nvcc")")")" && return
	fi
	cuda_headers_in /usr/local/cuda || cuda_headers_in /opt/cuda
}

conda_cuda_headers() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/warpline/cuda-13 conda
	cuda_headers_in "$prefix" && return
	conda=$(find_conda) || return
	say "fetching the CUPTI and NVTX headers from conda-forge into $prefix"
	conda_create "$conda" "$prefix" \
		cuda-version=13 cuda-cupti-dev cuda-nvtx-dev cuda-cudart-dev cuda-crt &&
		cuda_headers_in "$prefix"
}

# Prints nothing, and says why, when the build goes without CUDA.
cuda_headers() {
	if [[ $CUDA == OFF ]]; then
		say "CUDA tracing is left out, as asked"
	elif ! toolkit_cuda_headers && ! conda_cuda_headers; then
		say "CUDA tracing is left out: there are no CUPTI and NVTX headers. Install the CUDA" \
			"toolkit (CUDA_HOME names it) or micromamba, and build again."
	fi
}
