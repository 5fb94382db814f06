// Long loops that nvcc unrolls completely, some with a turn that differs, against the same code on the host.
#include <cstdio>

constexpr int THREADS = 64, TURNS = 900;

template <int KIND>
__host__ __device__ unsigned hash(const unsigned *words, int thread) {
    unsigned a = 1, b = thread, kept = 0;
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        int place = KIND == 1 && turn == 500 ? 3 : KIND == 2 ? TURNS - 1 - turn : turn;
        unsigned next = a * b + (words[place * THREADS + thread] ^ (a >> 3)) + (KIND == 3 ? turn * turn : turn);
        if (KIND == 4 && turn == 450) kept = next;
        a = b, b = next;
    }
    return a ^ b ^ kept;
}

template <int KIND>
__global__ void hashes(unsigned *results, const unsigned *words) {
    results[threadIdx.x] = hash<KIND>(words, threadIdx.x);
}

extern "C" __global__ void passing_round(unsigned *results, const unsigned *words) {
    __shared__ unsigned ring[THREADS];
    unsigned own = 0;
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        ring[threadIdx.x] = own * 3 + words[turn * THREADS + threadIdx.x];
        __syncthreads();
        own = ring[(threadIdx.x + 1) % THREADS];
        __syncthreads();
    }
    results[threadIdx.x] = own;
}

template <int KIND>
int mistakes(unsigned *results, const unsigned *words) {
    hashes<KIND><<<1, THREADS>>>(results, words);
    int wrong = cudaDeviceSynchronize() != cudaSuccess;
    for (int thread = 0; thread < THREADS; thread++) wrong += results[thread] != hash<KIND>(words, thread);
    return wrong;
}

int main() {
    unsigned *results, *words;
    cudaMallocManaged(&results, THREADS * sizeof(unsigned));
    cudaMallocManaged(&words, TURNS * THREADS * sizeof(unsigned));
    for (unsigned j = 0; j < TURNS * THREADS; j++) words[j] = j * 2654435761u;
    int wrong = mistakes<0>(results, words) + mistakes<1>(results, words) + mistakes<2>(results, words);
    wrong += mistakes<3>(results, words) + mistakes<4>(results, words);
    passing_round<<<1, THREADS>>>(results, words);
    wrong += cudaDeviceSynchronize() != cudaSuccess;
    for (int thread = 0; thread < THREADS; thread++) {
        unsigned own = 0;
        for (int turn = 0; turn < TURNS; turn++) own = own * 3 + words[turn * THREADS + (thread + TURNS - turn) % THREADS];
        wrong += results[thread] != own;
    }
    printf("%d wrong\n", wrong);
    cudaFree(results), cudaFree(words);
}
