// Spends its time under a method, a template, a lambda and a function without linkage.
#include <ctime>

#define INLINED inline __attribute__((always_inline))

static volatile unsigned long sink = 1;

namespace geo
{
namespace
{
struct Cell {
	static INLINED void relax(unsigned long rounds)
	{
		for (unsigned long i = 1; i <= rounds; i++)
			sink = sink * 3 + sink / i;
	}
};
} // namespace

template <typename T, int N> struct Grid {
	__attribute__((noinline)) T sweep(T start, const char *) const
	{
		auto visit = [](unsigned long rounds) __attribute__((always_inline))
		{
			Cell::relax(rounds);
			sink += 1;
		};
		visit(N * 50000);
		return start + sink;
	}
};
} // namespace geo

int main(int, char **argv)
{
	geo::Grid<float, 4> grid;
	while (std::clock() < CLOCKS_PER_SEC / 8)
		sink = sink + (grid.sweep(sink, argv[0]) > 0);
	return 0;
}
