/* Thrust and CUB, checked against the host. Exits with the number of the first wrong answer. */
#include <algorithm>
#include <cub/cub.cuh>
#include <numeric>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <vector>

struct is_odd {
	__host__ __device__ bool operator()(int value) const
	{
		return value % 2;
	}
};

struct by_last_digit {
	__host__ __device__ bool operator()(int a, int b) const
	{
		return a % 10 < b % 10;
	}
};

template <class T>
static bool differs(const thrust::device_vector<T> &got, const std::vector<T> &wanted)
{
	std::vector<T> copy(wanted.size());
	thrust::copy_n(got.begin(), copy.size(), copy.begin());
	return copy != wanted;
}

int main()
{
	std::vector<int> host(30001), odd;
	for (size_t i = 0; i < host.size(); i++)
		host[i] = i * 2654435761u % 1000;
	thrust::device_vector<int> items = host, chosen(host.size());
	if (thrust::reduce(items.begin(), items.end()) !=
	    std::accumulate(host.begin(), host.end(), 0))
		return 1;

	thrust::copy_if(items.begin(), items.end(), chosen.begin(), is_odd());
	std::copy_if(host.begin(), host.end(), std::back_inserter(odd), is_odd());
	if (differs(chosen, odd))
		return 2;

	thrust::sort(items.begin(), items.end());
	thrust::stable_sort(items.begin(), items.end(), by_last_digit());
	std::sort(host.begin(), host.end());
	std::stable_sort(host.begin(), host.end(), by_last_digit());
	if (differs(items, host))
		return 3;

	std::vector<double> sums(host.begin(), host.end());
	thrust::device_vector<double> scanned = sums;
	size_t bytes = 0;
	double *data = scanned.data().get();
	cub::DeviceScan::InclusiveSum(nullptr, bytes, data, data, (int)sums.size());
	thrust::device_vector<char> room(bytes);
	cub::DeviceScan::InclusiveSum(room.data().get(), bytes, data, data, (int)sums.size());
	std::partial_sum(sums.begin(), sums.end(), sums.begin());
	return differs(scanned, sums) ? 4 : 0;
}
