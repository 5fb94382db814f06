// Loops that nvcc unrolls, over ranges of every small length, against the same code on the host.
#include <cstdio>

constexpr int ROWS = 1000, ELEMENTS = 40 * ROWS;

__host__ __device__ unsigned through_index(const int *starts, const int *places, unsigned *words, int row) {
    unsigned hash = 7;
    for (int j = starts[row], end = starts[row + 1]; j < end; j++) hash = hash * words[places[j]] + places[j];
    return hash;
}

__host__ __device__ unsigned with_position(const int *starts, const int *, unsigned *words, int row) {
    unsigned hash = 7;
    for (int j = starts[row], end = starts[row + 1]; j < end; j++) hash = (hash ^ words[j]) * 31 + j;
    return hash;
}

__host__ __device__ unsigned with_stores(const int *starts, const int *places, unsigned *words, int row) {
    unsigned hash = 7;
    for (int j = starts[row], end = starts[row + 1]; j < end; j++) words[ELEMENTS + j] = hash = hash * 3 + places[j];
    return hash + (starts[row] < starts[row + 1] ? words[ELEMENTS + starts[row]] : 0);
}

__host__ __device__ unsigned strided_by_lane(const int *starts, const int *, unsigned *words, int row) {
    unsigned hash = 7;
    for (int j = row % 32; j < starts[40]; j += 32) hash = hash * 31 + words[j];
    return hash;
}

__host__ __device__ unsigned by_length(const int *starts, const int *places, unsigned *words, int row) {
    unsigned hash = 7;
    const int *own = places + starts[row];
    for (int k = 0, length = starts[row + 1] - starts[row] - 2; k < length; k++) hash = hash * 5 + words[own[k]];
    return hash;
}

__host__ __device__ unsigned across_zero(const int *starts, const int *places, unsigned *words, int row) {
    unsigned hash = 7;
    for (int j = starts[row] - 9000, end = starts[row + 1] - 9000; j <= end; j++) hash = hash * 3 + words[places[j + 9000]];
    return hash;
}

using Row = unsigned(const int *, const int *, unsigned *, int);

template <Row *work>
__global__ void rows(unsigned *results, const int *starts, const int *places, unsigned *words) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < ROWS) results[row] = work(starts, places, words, row);
}

template <Row *work>
int mistakes(unsigned *results, const int *starts, const int *places, unsigned *words) {
    rows<work><<<(ROWS + 127) / 128, 128>>>(results, starts, places, words);
    int wrong = cudaDeviceSynchronize() != cudaSuccess;
    for (int row = 0; row < ROWS; row++) wrong += results[row] != work(starts, places, words, row);
    return wrong;
}

int main() {
    int *starts, *places;
    unsigned *results, *words;
    cudaMallocManaged(&starts, (ROWS + 1) * sizeof(int));
    cudaMallocManaged(&places, ELEMENTS * sizeof(int));
    cudaMallocManaged(&results, ROWS * sizeof(unsigned));
    cudaMallocManaged(&words, 2 * ELEMENTS * sizeof(unsigned));
    starts[0] = 0;
    for (int row = 0; row < ROWS; row++) starts[row + 1] = starts[row] + row * 7 % 37;
    for (unsigned j = 0; j < ELEMENTS; j++) places[j] = j * 7919 % ELEMENTS, words[j] = j * 2654435761u | 1;
    int wrong = mistakes<through_index>(results, starts, places, words);
    wrong += mistakes<with_position>(results, starts, places, words);
    wrong += mistakes<with_stores>(results, starts, places, words);
    wrong += mistakes<strided_by_lane>(results, starts, places, words);
    wrong += mistakes<by_length>(results, starts, places, words);
    wrong += mistakes<across_zero>(results, starts, places, words);
    printf("%d wrong\n", wrong);
    cudaFree(starts), cudaFree(places), cudaFree(results), cudaFree(words);
}
