// Half of the calls of a method end in an exception.
#include <cstdio>

namespace shop
{
struct till {
	int (*check)(int);
	int ring(int price);
};

__attribute__((noinline)) int till::ring(int price)
{
	if (price % 2)
		throw price;
	return price == 100 ? check(price) : price;
}
} // namespace shop

int main(int argc, char **)
{
	shop::till till = { argc > 5 ? std::putchar : nullptr };
	int caught = 0;
	for (volatile int price = 0; price < 10; price = price + 1) {
		try {
			till.ring(price);
		} catch (int) {
			caught++;
		}
	}
	std::printf("%d\n", caught);
}
