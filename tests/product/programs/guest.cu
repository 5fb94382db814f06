// rewarp inside a process that has a life of its own. The argument names the part to run.
#include <cuda.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "expect.h"

volatile sig_atomic_t signals;

void count_signal(int) { signals = signals + 1; }

__global__ void await(volatile int* flag, int* out) {
    while (!*flag) {}
    *out = 7;
}

__global__ void never_end(float* x) {
    for (float y = *x; y >= 0; *x = y) y = y * 0.5f + 1;
}

__global__ void add(int* value, int amount) { atomicAdd(value, amount); }

// Takes longer than a release waits for work that nothing can see.
__global__ void greet() {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 2500000000ull);
    printf("greeting\n");
}

template <class T = int>
T* zero() {
    T* value;
    OK(cudaMallocManaged(&value, sizeof(T)));
    *value = 0;
    return value;
}

void say(const char* line) {
    puts(line);
    fflush(stdout);
}

void start_endless_work() {
    never_end<<<1, 1>>>(zero<float>());
    add<<<1, 1>>>(zero(), 1);
    OK(cudaGetLastError());
}

void stuck() {
    start_endless_work();
    say("waiting");
    cudaDeviceSynchronize();
}

void stuck_with_handler() {
    signal(SIGINT, count_signal);
    stuck();
}

// Signals that are not from the keyboard reach their handler, and cut nothing short.
void carry_on() {
    int *flag = zero(), *out = zero();
    signal(SIGINT, count_signal);
    await<<<1, 1>>>(flag, out);
    std::thread sender([&] {
        for (int sent = 1; sent <= 10; sent++) {
            usleep(50000);
            kill(getpid(), SIGINT);
            while (signals < sent) usleep(1000);
        }
        *flag = 1;
    });
    OK(cudaDeviceSynchronize());
    EXPECT(*out == 7 && signals == 10);
    EXPECT(signal(SIGINT, SIG_DFL) == count_signal);
    sender.join();
}

// One Ctrl-C opens the gate, as a program that saves its state and leaves would.
void finish_politely() {
    static int* flag = zero();
    int* out = zero();
    signal(SIGINT, [](int) { *flag = 1; });
    await<<<1, 1>>>(flag, out);
    say("waiting");
    OK(cudaDeviceSynchronize());
    EXPECT(*out == 7);
}

void own_fault_handler() {
    static sigjmp_buf landing;
    add<<<1, 1>>>(zero(), 1);
    OK(cudaDeviceSynchronize());
    signal(SIGSEGV, [](int) { siglongjmp(landing, 1); });
    usleep(2000);
    add<<<1, 1>>>(nullptr, 1);
    EXPECT(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    if (sigsetjmp(landing, 1) == 0) {
        *(volatile int*)8 = 0;
        EXPECT(!"the handler ran");
    }
}

void leave() { start_endless_work(); }

CUcontext own_context() {
    CUcontext context;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, nullptr, 0, 0));
    return context;
}

void release_and_leave() {
    CUcontext context = own_context();
    start_endless_work();
    OK(cuCtxDestroy(context));
}

void release_and_print() {
    CUcontext context = own_context();
    greet<<<1, 1>>>();
    OK(cuCtxDestroy(context));
    say("destroyed");
}

int total_of(int launches) {
    int* total = zero();
    for (int launch = 0; launch < launches; launch++) add<<<2, 3>>>(total, 1);
    OK(cudaDeviceSynchronize());
    return *total;
}

int status_of_child(int (*body)()) {
    int status;
    if (fork() == 0) exit(body());
    EXPECT(wait(&status) > 0 && WIFEXITED(status));
    return WEXITSTATUS(status);
}

void forks() {
    EXPECT(status_of_child([] { return total_of(5); }) == 30);
    int *flag = zero(), *out = zero();
    await<<<1, 1>>>(flag, out);
    EXPECT(status_of_child([] { return int(cudaDeviceSynchronize()); }) == cudaErrorInitializationError);
    *flag = 1;
    EXPECT(total_of(2) == 12 && *out == 7);
    EXPECT(wait(nullptr) == -1);
}

// Each thread chains work through streams that the others use too.
void crowd() {
    const int THREADS = 16, STREAMS = 64, ROUNDS = 200;
    std::vector<cudaStream_t> streams(STREAMS);
    for (int index = 0; index < STREAMS; index++) OK(cudaStreamCreateWithPriority(&streams[index], index % 2, -index % 3));
    std::vector<std::thread> threads;
    for (int thread = 0; thread < THREADS; thread++) threads.emplace_back([&, thread] {
        cudaEvent_t event;
        OK(cudaEventCreate(&event));
        for (int round = 0; round < ROUNDS; round++) {
            cudaStream_t first = streams[(4 * thread + round % 8) % STREAMS], second = streams[(7 * round + thread) % STREAMS];
            int *value, result = 0;
            OK(cudaMallocAsync(&value, 4, first));
            OK(cudaMemcpyAsync(value, &round, 4, cudaMemcpyDefault, first));
            add<<<5, 2, 0, first>>>(value, thread);
            OK(cudaEventRecord(event, first));
            OK(cudaStreamWaitEvent(second, event));
            add<<<1, 1, 0, second>>>(value, 1000);
            OK(cudaMemcpyAsync(&result, value, 4, cudaMemcpyDefault, second));
            OK(cudaFreeAsync(value, second));
            OK(round % 50 ? cudaStreamSynchronize(second) : cudaDeviceSynchronize());
            EXPECT(result == round + 10 * thread + 1000);
        }
    });
    for (auto& thread : threads) thread.join();
}

// Needs a device of 64 MiB.
void exhaustion() {
    for (int round = 0; round < 3; round++) {
        std::vector<void*> held;
        for (void* piece; cudaMalloc(&piece, 3 << 20) == cudaSuccess;) held.push_back(piece);
        EXPECT(held.size() == 21 && cudaGetLastError() == cudaErrorMemoryAllocation);
        void* more;
        EXPECT(cudaMallocAsync(&more, 3 << 20, 0) == cudaErrorMemoryAllocation);
        EXPECT(cudaMallocManaged(&more, size_t(1) << 60) == cudaErrorMemoryAllocation);
        EXPECT(total_of(1) == 6);
        for (void* piece : held) OK(cudaFree(piece));
    }
}

int main(int, char** arguments) {
    std::map<std::string, void (*)()> parts = {
        {"stuck", stuck},
        {"stuck_with_handler", stuck_with_handler},
        {"carry_on", carry_on},
        {"finish_politely", finish_politely},
        {"own_fault_handler", own_fault_handler},
        {"leave", leave},
        {"release_and_leave", release_and_leave},
        {"release_and_print", release_and_print},
        {"forks", forks},
        {"crowd", crowd},
        {"exhaustion", exhaustion},
    };
    parts.at(arguments[1])();
}
