/*
 * Finds the edges in a grey image with a Sobel convolution, the way a first CUDA version often
 * does it. It works, and leaves plenty for a profiler to find.
 *
 *   nvcc -O2 -g -lineinfo edges.cu -o edges
 *   warpline ./edges [IN.pgm [OUT.pgm]]
 *
 * Without a file it draws a picture of its own. It exits with 1 if the GPU's answer is wrong.
 */
#include <cctype>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

/* Each pass tries another exposure, as a search for the best one would. */
constexpr int PASSES = 12;
constexpr int MAX_SIDE = 32768;

struct Image {
	int width, height;
	std::vector<unsigned char> pixels;
};

[[noreturn]] static void fail(const char *subject, const char *reason)
{
	fprintf(stderr, "edges: %s: %s\n", subject, reason);
	exit(1);
}

static void check(cudaError_t status, const char *subject)
{
	if (status != cudaSuccess)
		fail(subject, cudaGetErrorString(status));
}

/* One thread a pixel. Neighbouring threads take neighbouring rows, so their reads lie far apart. */
__global__ void sobel(const float *in, unsigned char *out, int width, int height)
{
	int y = blockIdx.x * blockDim.x + threadIdx.x;
	int x = blockIdx.y * blockDim.y + threadIdx.y;
	if (x >= width || y >= height)
		return;
	float across = 0, down = 0;
	for (int dy = -1; dy <= 1; dy++) {
		for (int dx = -1; dx <= 1; dx++) {
			int row = min(max(y + dy, 0), height - 1);
			int column = min(max(x + dx, 0), width - 1);
			float value = in[row * width + column];
			across += value * dx * (dy ? 1 : 2);
			down += value * dy * (dx ? 1 : 2);
		}
	}
	out[y * width + x] = fminf(sqrtf(across * across + down * down) * 255, 255);
}

/* Stretches the grey levels over 0 to 1 and applies a gamma curve, on one CPU thread. */
__attribute__((noinline)) static void normalize(const Image &image, float gamma, float *out)
{
	float darkest = 255, brightest = 0;
	for (unsigned char pixel : image.pixels) {
		darkest = pixel < darkest ? pixel : darkest;
		brightest = pixel > brightest ? pixel : brightest;
	}
	float range = brightest > darkest ? brightest - darkest : 1;
	for (size_t i = 0; i < image.pixels.size(); i++)
		out[i] = powf((image.pixels[i] - darkest) / range, gamma);
}

/* The same convolution, written out, for one pixel. */
static float expected_edge(const float *in, int width, int height, int x, int y)
{
	int left = x > 0 ? x - 1 : x, right = x + 1 < width ? x + 1 : x;
	const float *row = in + (size_t)y * width;
	const float *above = y > 0 ? row - width : row, *below = y + 1 < height ? row + width : row;
	float across = above[right] + 2 * row[right] + below[right] - above[left] - 2 * row[left] -
		       below[left];
	float down = below[left] + 2 * below[x] + below[right] - above[left] - 2 * above[x] -
		     above[right];
	return fminf(hypotf(across, down) * 255, 255);
}

static size_t count_wrong(const float *in, const Image &edges)
{
	size_t wrong = 0;
	for (int y = 0; y < edges.height; y++) {
		for (int x = 0; x < edges.width; x++) {
			float expected = expected_edge(in, edges.width, edges.height, x, y);
			wrong +=
				fabsf(edges.pixels[(size_t)y * edges.width + x] - expected) > 1.01f;
		}
	}
	return wrong;
}

/* Rings on a chequered ground. */
static Image draw(int width, int height)
{
	Image image = { width, height, std::vector<unsigned char>((size_t)width * height) };
	for (int y = 0; y < height; y++) {
		for (int x = 0; x < width; x++) {
			int dx = x - width / 2, dy = y - height / 2;
			int ring = (dx * dx + dy * dy) >> 16 & 1, square = (x ^ y) >> 7 & 1;
			image.pixels[(size_t)y * width + x] = 40 + 110 * ring + 60 * square;
		}
	}
	return image;
}

/* A number in a PGM header, and the one blank after it; -1 if there is none. */
static int read_number(FILE *file)
{
	int next = getc(file);
	for (bool in_comment = false; next != EOF; next = getc(file)) {
		in_comment = next == '#' || (in_comment && next != '\n');
		if (!in_comment && !isspace(next))
			break;
	}
	if (!isdigit(next))
		return -1;
	int number = 0;
	for (; isdigit(next) && number <= MAX_SIDE; next = getc(file))
		number = number * 10 + next - '0';
	return number;
}

static Image load(const char *path)
{
	FILE *file = fopen(path, "rb");
	if (!file)
		fail(path, "cannot open it");
	if (getc(file) != 'P' || getc(file) != '5')
		fail(path, "not a binary PGM file");
	int width = read_number(file), height = read_number(file), white = read_number(file);
	if (width < 1 || width > MAX_SIDE || height < 1 || height > MAX_SIDE)
		fail(path, "each side must have 1 to 32768 pixels");
	if (white < 1 || white > 255)
		fail(path, "pixels must have 8 bits");
	Image image = { width, height, std::vector<unsigned char>((size_t)width * height) };
	if (fread(image.pixels.data(), 1, image.pixels.size(), file) != image.pixels.size())
		fail(path, "it is cut short");
	fclose(file);
	return image;
}

static void save(const Image &image, const char *path)
{
	FILE *file = fopen(path, "wb");
	if (!file || fprintf(file, "P5\n%d %d\n255\n", image.width, image.height) < 0 ||
	    !fwrite(image.pixels.data(), image.pixels.size(), 1, file) || fclose(file))
		fail(path, "cannot write it");
}

int main(int argc, char **argv)
{
	Image image = argc > 1 ? load(argv[1]) : draw(4096, 4096);
	Image edges = image;
	size_t count = image.pixels.size();
	std::vector<float> levels(count);

	float *device_in;
	unsigned char *device_out;
	check(cudaMalloc(&device_in, count * sizeof(float)), "cudaMalloc");
	check(cudaMalloc(&device_out, count), "cudaMalloc");

	dim3 block(32, 8), grid((image.height + 31) / 32, (image.width + 7) / 8);
	for (int pass = 1; pass <= PASSES; pass++) {
		normalize(image, 0.4f + 0.05f * pass, levels.data());
		check(cudaMemcpy(device_in, levels.data(), count * sizeof(float),
				 cudaMemcpyHostToDevice),
		      "copy to the GPU");
		sobel<<<grid, block>>>(device_in, device_out, image.width, image.height);
		check(cudaGetLastError(), "sobel");
		check(cudaMemcpy(edges.pixels.data(), device_out, count, cudaMemcpyDeviceToHost),
		      "copy from the GPU");
	}
	check(cudaFree(device_in), "cudaFree");
	check(cudaFree(device_out), "cudaFree");

	size_t wrong = count_wrong(levels.data(), edges);
	if (argc > 2)
		save(edges, argv[2]);
	printf("%d x %d pixels, %d passes, %zu wrong\n", image.width, image.height, PASSES, wrong);
	return wrong != 0;
}
