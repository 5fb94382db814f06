// The driver API, through NVIDIA's own declarations. The argument names the part to run.
#include <cuda.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <string>

#include "expect.h"

const char* const HEAD = ".version 8.0\n.target sm_75\n.address_size 64\n";
const std::string ADD = std::string(HEAD) + R"(
.visible .global .u32 bias = 100;
.visible .entry add(.param .u64 data, .param .u32 amount) {
    .reg .b32 %r<4>; .reg .b64 %p;
    ld.param.u64 %p, [data]; ld.param.u32 %r0, [amount]; ld.global.u32 %r1, [bias];
    add.u32 %r0, %r0, %r1; red.global.add.u32 [%p], %r0; ret;
})";

CUcontext start() {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    return context;
}

CUdeviceptr zeros(size_t words) {
    CUdeviceptr data;
    OK(cuMemAlloc(&data, 4 * words));
    OK(cuMemsetD32(data, 0, words));
    return data;
}

int word(CUdeviceptr address) {
    int value;
    OK(cuMemcpyDtoH(&value, address, 4));
    return value;
}

CUresult launch(CUfunction function, CUdeviceptr data, int amount, CUstream stream = 0) {
    void* arguments[] = {&data, &amount};
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

CUfunction load(const void* image, const char* name) {
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, image));
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

void contexts() {
    CUcontext own, found;
    CUdeviceptr data;
    CUstream stream;
    GIVES(NOT_INITIALIZED, cuCtxGetCurrent(&found));
    OK(cuInit(0));
    GIVES(INVALID_CONTEXT, cuMemAlloc(&data, 4));
    CUcontext primary = start();
    OK(cuCtxCreate(&own, nullptr, 0, 1));
    CUfunction add = load(ADD.c_str(), "add");
    OK(cuStreamCreate(&stream, 0));
    GIVES(OUT_OF_MEMORY, cuMemAlloc(&data, 65 << 20));
    OK(cuMemAlloc(&data, 60 << 20));
    OK(cuCtxEnablePeerAccess(primary, 0));
    GIVES(PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(primary, 0));
    OK(launch(add, 0, 1));
    GIVES(ILLEGAL_ADDRESS, cuCtxSynchronize());
    OK(cuCtxDestroy(own));
    OK(cuCtxGetCurrent(&found));
    EXPECT(found == primary);
    GIVES(INVALID_HANDLE, cuStreamQuery(stream));
    GIVES(INVALID_HANDLE, launch(add, 0, 1));
    GIVES(INVALID_HANDLE, cuEventQuery(CUevent(primary)));
    GIVES(INVALID_CONTEXT, cuCtxSetCurrent(own));
    GIVES(INVALID_VALUE, cuMemFree(data));
    GIVES(NOT_SUPPORTED, cuGraphicsUnregisterResource(nullptr));
    if (fork() == 0) _exit(cuInit(0));
    int status;
    wait(&status);
    EXPECT(WEXITSTATUS(status) == CUDA_ERROR_NOT_INITIALIZED);
}

void modules() {
    start();
    CUlibrary library;
    CUkernel kernel;
    CUdeviceptr data = zeros(1), bias;
    size_t size = 12;
    OK(cuLibraryLoadData(&library, ADD.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    GIVES(NOT_FOUND, cuLibraryGetKernel(&kernel, library, "absent"));
    OK(cuLibraryGetKernel(&kernel, library, "add"));
    struct { CUdeviceptr data; int amount; } packed = {data, 5};
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    OK(cuLaunchKernel(CUfunction(kernel), 2, 1, 1, 3, 1, 1, 0, 0, nullptr, extra));
    OK(cuLibraryGetGlobal(&bias, &size, library, "bias"));
    EXPECT(word(data) == 630 && word(bias) == 100 && size == 4);
    OK(cuLibraryUnload(library));
    GIVES(INVALID_HANDLE, launch(CUfunction(kernel), data, 1));

    char log[200] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[] = {log, (void*)sizeof log};
    std::string user = std::string(HEAD) + R"(.extern .global .u32 bias;
.visible .entry get(.param .u64 data, .param .u32 unused) {
    .reg .b32 %r; .reg .b64 %p;
    ld.param.u64 %p, [data]; ld.global.u32 %r, [bias]; st.global.u32 [%p], %r; ret;
})";
    CUmodule module;
    GIVES(INVALID_PTX, cuModuleLoadDataEx(&module, (std::string(HEAD) + "nonsense").c_str(), 2, options, values));
    EXPECT(strstr(log, "error") && size_t(values[1]) == strlen(log));
    CUlinkState linker;
    void* image;
    OK(cuLinkCreate(0, nullptr, nullptr, &linker));
    for (std::string text : {user, ADD})
        OK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "part", 0, nullptr, nullptr));
    OK(cuLinkComplete(linker, &image, &size));
    OK(launch(load(image, "get"), data, 0));
    EXPECT(word(data) == 100);
}

void streams() {
    start();
    CUfunction add = load(ADD.c_str(), "add");
    CUdeviceptr data = zeros(3);
    CUstream blocking, free_running;
    OK(cuStreamCreate(&blocking, 0));
    OK(cuStreamCreate(&free_running, CU_STREAM_NON_BLOCKING));
    OK(cuStreamWaitValue32(blocking, data, 101, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamWriteValue32(blocking, data + 4, 7, 0));
    OK(cuMemcpyDtoDAsync(data + 8, data + 4, 4, 0));
    GIVES(NOT_READY, cuStreamQuery(0));
    OK(cuStreamQuery(free_running));
    OK(launch(add, data, 1, free_running));
    EXPECT(word(data + 8) == 7);

    CUevent gate;
    CUcontext context;
    OK(cuEventCreate(&gate, 0));
    OK(cuCtxGetCurrent(&context));
    int* open;
    OK(cuMemAllocHost((void**)&open, 4));
    *open = 0;
    OK(cuStreamWaitValue32(blocking, CUdeviceptr(open), 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuCtxRecordEvent(context, gate));
    OK(cuCtxWaitEvent(context, gate));
    OK(cuMemsetD32Async(data, 0, 1, free_running));
    GIVES(NOT_READY, cuStreamQuery(free_running));
    *open = 1;
    OK(cuCtxSynchronize());

    CUgraph graph;
    OK(cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_GLOBAL));
    GIVES(STREAM_CAPTURE_IMPLICIT, launch(add, data, 1));
    GIVES(STREAM_CAPTURE_INVALIDATED, launch(add, data, 1, blocking));
    GIVES(STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture(blocking, &graph));
    CUevent fork;
    OK(cuEventCreate(&fork, 0));
    OK(cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuEventRecord(fork, blocking));
    OK(cuStreamWaitEvent(free_running, fork, 0));
    OK(launch(add, data, 1, free_running));
    GIVES(STREAM_CAPTURE_UNJOINED, cuStreamEndCapture(blocking, &graph));
    OK(cuStreamSynchronize(free_running));
}

__global__ void count_down(cudaGraphConditionalHandle handle, int* left) { cudaGraphSetConditional(handle, --*left); }

void graphs() {
    CUcontext context = start();
    CUgraph graph;
    CUgraphNode allocate, fill, loop, add_node;
    CUgraphNodeParams node = {CU_GRAPH_NODE_TYPE_MEM_ALLOC};
    OK(cuGraphCreate(&graph, 0));
    node.alloc.poolProps = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    node.alloc.bytesize = 8;
    OK(cuGraphAddNode(&allocate, graph, nullptr, nullptr, 0, &node));
    CUdeviceptr data = node.alloc.dptr, total = data + 4;
    CUDA_MEMSET_NODE_PARAMS five = {data, 0, 5, 4, 2, 1};
    OK(cuGraphAddMemsetNode(&fill, graph, &allocate, 1, &five, context));
    CUgraphConditionalHandle handle;
    OK(cuGraphConditionalHandleCreate(&handle, graph, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT));
    node.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    node.conditional = {handle, CU_GRAPH_COND_TYPE_WHILE, 1, nullptr, context};
    OK(cuGraphAddNode(&loop, graph, &fill, nullptr, 1, &node));
    CUgraph body = node.conditional.phGraph_out[0], ended;
    CUstream stream;
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(launch(load(ADD.c_str(), "add"), total, 1, stream));
    count_down<<<1, 1, 0, stream>>>(handle, (int*)data);
    OK(cuStreamEndCapture(stream, &ended));

    size_t count = 1;
    CUDA_KERNEL_NODE_PARAMS kernel;
    OK(cuGraphGetRootNodes(body, &add_node, &count));
    OK(cuGraphKernelNodeGetParams(add_node, &kernel));
    EXPECT(*(CUdeviceptr*)kernel.kernelParams[0] == total && *(int*)kernel.kernelParams[1] == 1);

    bool destroyed = false;
    CUuserObject object;
    OK(cuUserObjectCreate(&object, &destroyed, [](void* flag) { *(bool*)flag = true; }, 1, 1));
    OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    CUgraphExec executable;
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(executable, stream));
    EXPECT(word(total) == 510 && !destroyed);
    GIVES(INVALID_VALUE, cuGraphLaunch(executable, stream));
    OK(cuMemFree(data));
    OK(cuGraphLaunch(executable, stream));
    EXPECT(word(total) == 510);
    OK(cuGraphExecDestroy(executable));
    EXPECT(destroyed);
}

void processes() {
    struct Shared { CUipcMemHandle memory; CUipcEventHandle event; CUmemPoolPtrExportData pooled; int pool; };
    Shared shared;
    int channel[2], status;
    OK(pipe(channel));
    const auto descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUdeviceptr data, pooled;
    CUevent event;
    CUmemoryPool pool;
    if (fork() == 0) {
        start();
        close(channel[1]);
        EXPECT(read(channel[0], &shared, sizeof shared) == sizeof shared);
        OK(cuIpcOpenMemHandle(&data, shared.memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        OK(cuIpcOpenEventHandle(&event, shared.event));
        GIVES(NOT_READY, cuEventQuery(event));
        std::string path = "/proc/" + std::to_string(getppid()) + "/fd/" + std::to_string(shared.pool);
        OK(cuMemPoolImportFromShareableHandle(&pool, (void*)long(open(path.c_str(), O_RDONLY)), descriptor, 0));
        OK(cuMemPoolImportPointer(&pooled, pool, &shared.pooled));
        OK(cuMemsetD32(pooled, 9, 1));
        OK(cuMemFreeAsync(pooled, 0));
        OK(cuMemsetD32(data, 1, 1));
        OK(cuEventSynchronize(event));
        EXPECT(word(data + 4) == 42);
        OK(cuIpcCloseMemHandle(data));
        exit(0);
    }
    start();
    data = zeros(2);
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, descriptor, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    OK(cuMemPoolCreate(&pool, &properties));
    OK(cuMemAllocFromPoolAsync(&pooled, 2 << 20, pool, 0));
    OK(cuMemPoolExportToShareableHandle(&shared.pool, pool, descriptor, 0));
    OK(cuMemPoolExportPointer(&shared.pooled, pooled));
    OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    OK(cuIpcGetMemHandle(&shared.memory, data));
    OK(cuIpcGetEventHandle(&shared.event, event));
    OK(cuStreamWaitValue32(0, data, 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuMemsetD32Async(data + 4, 42, 1, 0));
    OK(cuEventRecord(event, 0));
    EXPECT(write(channel[1], &shared, sizeof shared) == sizeof shared);
    wait(&status);
    EXPECT(status == 0 && word(pooled) == 9);
}

__global__ void append(int* number, int digit) { *number = *number * 10 + digit; }

__global__ void parent(int* out) {
    cudaStream_t first, second;
    cudaEvent_t event;
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(out, 4);
    append<<<1, 1, 0, first>>>(out, 1);
    append<<<1, 1, 0, first>>>(out, 2);
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event, 0);
    append<<<1, 1, 0, second>>>(out, 3);
    cudaMemcpyAsync(out + 1, out, 4, cudaMemcpyDeviceToDevice, second);
    append<<<1, 2000>>>(out, 9);
    out[2] = cudaGetLastError();
}

#undef __cudaCDP2Memcpy3DAsync_ptsz
__global__ void boxes(char* data, int* out) {
    cudaPitchedPtr from = {data, 4, 4, 2}, to = {data + 16, 2, 2, 2};
    cudaMemcpy3DParms copy = {nullptr, {1, 0, 0}, from, nullptr, {}, to, {2, 2, 2}, cudaMemcpyDeviceToDevice};
    cudaMemset3DAsync(from, 5, {2, 1, 2}, cudaStreamPerThread);
    __cudaCDP2Memcpy3DAsync_ptsz(&copy, 0);
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, append);
    cudaRuntimeGetVersion(out);
    out[1] = attributes.maxThreadsPerBlock;
    out[2] = cudaGetErrorName(cudaErrorMemoryAllocation)[9];
}

__global__ void nest(int* out) {
    out[0]++;
    nest<<<1, 1>>>(out);
    if (int error = cudaGetLastError()) out[1] = error;
}

void children() {
    start();
    CUdeviceptr data = zeros(3);
    parent<<<1, 1>>>((int*)data);
    EXPECT(word(data) == 1234 && word(data + 4) == 123 && word(data + 8) == cudaErrorInvalidConfiguration);
    CUdeviceptr bytes = zeros(6);
    boxes<<<1, 1>>>((char*)bytes, (int*)data);
    EXPECT(word(bytes + 8) == 0x505 && word(bytes + 12) == 0 && word(bytes + 16) == 5 && word(bytes + 20) == 5);
    EXPECT(word(data) == 13000 && word(data + 4) == 1024 && word(data + 8) == 'M');
    data = zeros(2);
    nest<<<1, 1>>>((int*)data);
    EXPECT(word(data) == 2049 && word(data + 4) == cudaErrorLaunchPendingCountExceeded);
}

// Takes a minute, unless `urgent` runs.
__global__ void dawdle(int* state) {
    state[0] = 1;
    for (long long start = clock64(); state[1] == 0 && clock64() - start < 1000000;) {}
    state[2] = state[1];
}

__global__ void urgent(int* state) { state[1] = 1; }

void priorities() {
    start();
    CUstream low, high;
    int* state;
    OK(cuStreamCreateWithPriority(&low, CU_STREAM_NON_BLOCKING, 0));
    OK(cuStreamCreateWithPriority(&high, CU_STREAM_NON_BLOCKING, -1));
    OK(cuMemAllocHost((void**)&state, 16));
    memset(state, 0, 16);
    dawdle<<<60000, 1, 0, low>>>(state);
    while (*(volatile int*)state == 0) usleep(100);
    urgent<<<1, 1, 0, high>>>(state);
    OK(cuCtxSynchronize());
    EXPECT(state[2] == 1);

    // A stream that waits gives up its turn, however high its priority.
    OK(cuStreamWaitValue32(high, CUdeviceptr(state + 3), 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuStreamWriteValue32(low, CUdeviceptr(state + 3), 1, 0));
    OK(cuStreamSynchronize(high));
}

void graph_rules() {
    CUcontext context = start();
    CUdeviceptr data = zeros(64), temporary;
    CUgraph graph, other;
    CUgraphExec executable, second;
    CUgraphNode node, first, last;
    CUgraphExecUpdateResultInfo result;
    CUDA_MEMSET_NODE_PARAMS rows = {data, 16, 1, 4, 2, 2}, wider = {data, 16, 1, 4, 3, 2};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphCreate(&other, 0));
    OK(cuGraphAddMemsetNode(&first, graph, nullptr, 0, &rows, context));
    OK(cuGraphAddMemsetNode(&node, other, nullptr, 0, &wider, context));
    OK(cuGraphInstantiate(&executable, graph, 0));
    GIVES(GRAPH_EXEC_UPDATE_FAILURE, cuGraphExecUpdate(executable, other, &result));
    EXPECT(result.result == CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED && result.errorNode == node);
    GIVES(INVALID_VALUE, cuGraphExecMemsetNodeSetParams(executable, first, &wider, context));

    size_t count;
    CUDA_GRAPH_INSTANTIATE_PARAMS parameters = {};
    OK(cuGraphAddEmptyNode(&node, graph, &first, 1));
    OK(cuGraphAddEmptyNode(&last, graph, &node, 1));
    OK(cuGraphAddDependencies(graph, &last, &first, nullptr, 1));
    GIVES(INVALID_VALUE, cuGraphInstantiateWithParams(&second, graph, &parameters));
    EXPECT(parameters.result_out == CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE);
    OK(cuGraphDestroyNode(node));
    OK(cuGraphNodeGetDependentNodes(first, nullptr, nullptr, &count));
    EXPECT(count == 0);
    OK(cuGraphGetEdges(graph, nullptr, nullptr, nullptr, &count));
    EXPECT(count == 1);

    OK(cuStreamBeginCaptureToGraph(CU_STREAM_PER_THREAD, graph, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int round = 0; round < 10; round++) {
        OK(cuMemAllocAsync(&temporary, 40 << 20, CU_STREAM_PER_THREAD));
        OK(cuMemsetD32Async(temporary, round, 1, CU_STREAM_PER_THREAD));
        OK(cuMemcpyDtoDAsync(data + 128 + 4 * round, temporary, 4, CU_STREAM_PER_THREAD));
        OK(cuMemFreeAsync(temporary, CU_STREAM_PER_THREAD));
    }
    OK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &other));
    GIVES(INVALID_VALUE, cuGraphAddMemFreeNode(&node, graph, nullptr, 0, temporary));
    GIVES(NOT_SUPPORTED, cuGraphRemoveDependencies(graph, &last, &first, nullptr, 1));
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphInstantiate(&executable, graph, 0));
    GIVES(NOT_SUPPORTED, cuGraphInstantiate(&second, graph, 0));
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphInstantiate(&second, graph, 0));
    for (int run = 0; run < 2; run++) OK(cuGraphLaunch(second, 0));
    EXPECT(word(data + 128 + 4 * 3) == 3 && word(data + 128 + 4 * 9) == 9);
}

void pools() {
    CUcontext own;
    CUdeviceptr pooled;
    start();
    OK(cuCtxCreate(&own, nullptr, 0, 0));
    OK(cuMemAllocAsync(&pooled, 4, 0));
    OK(cuMemsetD32Async(pooled, 8, 1, 0));
    OK(cudaDeviceReset());
    OK(cuCtxDestroy(own));
    EXPECT(word(pooled) == 8);
    int* open;
    OK(cuMemAllocHost((void**)&open, 4));
    *open = 0;
    OK(cuMemFree(pooled));
    OK(cuMemAllocAsync(&pooled, 4, 0));
    OK(cuStreamWaitValue32(0, CUdeviceptr(open), 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuMemFree(pooled));
    GIVES(INVALID_VALUE, cuMemFree(pooled));
    *open = 1;
    OK(cuCtxSynchronize());
}

void context_rules() {
    CUcontext primary = start(), own;
    CUevent event;
    CUstream stream;
    CUgraph graph;
    CUdevice device;
    GIVES(INVALID_CONTEXT, cuCtxEnablePeerAccess(primary, 0));
    OK(cuDeviceGetByPCIBusId(&device, "02:00.0"));
    EXPECT(device == 1);
    GIVES(INVALID_DEVICE, cuDeviceGetByPCIBusId(&device, "0001:02:00.0"));
    OK(cuCtxCreate(&own, nullptr, 0, 1));
    OK(cuEventCreate(&event, 0));
    GIVES(INVALID_HANDLE, cuCtxRecordEvent(primary, event));

    CUstreamAttrValue value;
    CUstreamCaptureStatus status;
    const CUgraphEdgeData* edges;
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamGetAttribute(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
    EXPECT(value.syncPolicy == CU_SYNC_POLICY_AUTO);
    GIVES(INVALID_VALUE, cuStreamSetAttribute(stream, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    GIVES(INVALID_VALUE, cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, nullptr, &edges, nullptr));
    OK(cuEventRecord(event, stream));
    GIVES(STREAM_CAPTURE_UNSUPPORTED, cuCtxWaitEvent(primary, event));
    GIVES(STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture(stream, &graph));
}

void kernel_rules() {
    start();
    CUlibrary library;
    CUkernel kernel;
    CUfunction function;
    const char* name;
    int bytes;
    const auto shared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    const std::string idle = std::string(HEAD) + ".visible .entry idle() { ret; }";
    GIVES(INVALID_VALUE, cuFuncGetName(&name, nullptr));
    GIVES(INVALID_VALUE, cuKernelGetName(&name, nullptr));
    OK(cuLibraryLoadData(&library, idle.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetKernel(&kernel, library, "idle"));
    OK(cuKernelGetFunction(&function, kernel));
    OK(cuKernelSetAttribute(shared, 100, kernel, 0));
    OK(cuFuncGetAttribute(&bytes, shared, function));
    EXPECT(bytes == 100);
    OK(cuFuncSetAttribute(function, shared, 200));
    OK(cuKernelSetAttribute(shared, 300, kernel, 0));
    OK(cuFuncGetAttribute(&bytes, shared, function));
    EXPECT(bytes == 200);
    void* none[] = {nullptr};
    GIVES(INVALID_VALUE, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, none, none));

    CUgraph graph, outer, child;
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS parameters = {function, 2, 1, 1, 1, 1, 1};
    CUkernelNodeAttrValue value = {};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
    value.clusterDim = {2, 1, 1};
    GIVES(INVALID_CLUSTER_SIZE, cuGraphKernelNodeSetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value));
    CUDA_MEM_ALLOC_NODE_PARAMS memory = {};
    memory.poolProps = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    memory.bytesize = 8;
    OK(cuGraphCreate(&outer, 0));
    OK(cuGraphAddChildGraphNode(&node, outer, nullptr, 0, graph));
    OK(cuGraphChildGraphNodeGetGraph(node, &child));
    GIVES(NOT_SUPPORTED, cuGraphAddMemAllocNode(&node, child, nullptr, 0, &memory));
    OK(cuGraphAddMemAllocNode(&node, graph, nullptr, 0, &memory));
}

int advice(CUdeviceptr address, CUmem_range_attribute attribute) {
    int value;
    OK(cuMemRangeGetAttribute(&value, 4, attribute, address, 4));
    return value;
}

template <typename T> T about(CUdeviceptr address, CUpointer_attribute attribute) {
    T value = 0;
    OK(cuPointerGetAttribute(&value, attribute, address));
    return value;
}

void memory_rules() {
    start();
    CUdeviceptr managed, range;
    CUmemLocation node = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
    OK(cuMemAllocManaged(&managed, 64, CU_MEM_ATTACH_GLOBAL));
    GIVES(INVALID_VALUE, cuStreamAttachMemAsync(0, managed, 0, CU_MEM_ATTACH_SINGLE));
    GIVES(INVALID_VALUE, cuStreamAttachMemAsync(0, managed, 32, CU_MEM_ATTACH_HOST));
    OK(cuStreamAttachMemAsync(CU_STREAM_PER_THREAD, managed, 64, CU_MEM_ATTACH_SINGLE));
    GIVES(INVALID_VALUE, cuMemAdvise(managed, 64, CU_MEM_ADVISE_SET_ACCESSED_BY, node));
    OK(cuMemAdvise(managed, 64, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, node));
    EXPECT(advice(managed, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION) == CU_DEVICE_CPU);
    EXPECT(advice(managed, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE) == node.type);
    EXPECT(advice(managed, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID) == 0);
    CUmemLocation nodes[] = {node, node};
    size_t size = 64, starts[] = {0, 1}, page = 2 << 20;
    GIVES(INVALID_VALUE, cuMemPrefetchBatchAsync(&managed, &size, 1, nodes, starts, 2, 0, CU_STREAM_PER_THREAD));
    OK(cuMemPrefetchBatchAsync(&managed, &size, 1, nodes, starts, 1, 0, CU_STREAM_PER_THREAD));
    EXPECT(advice(managed, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE) == node.type);

    CUmemGenericAllocationHandle memory;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    for (auto place : {CU_MEM_LOCATION_TYPE_HOST, CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT}) {
        properties.location.type = place;
        GIVES(INVALID_VALUE, cuMemCreate(&memory, page, &properties, 0));
    }
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 1};
    CUmemAccessDesc reads = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READ};
    OK(cuMemCreate(&memory, page, &properties, 0));
    OK(cuMemAddressReserve(&range, 2 * page, 0, 0, 0));
    for (size_t offset : {size_t(0), page}) OK(cuMemMap(range + offset, page, 0, memory, 0));
    OK(cuMemSetAccess(range, page, &reads, 1));
    EXPECT(about<int>(range, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS) == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ);
    const auto block = CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID;
    EXPECT(about<long>(range, block) == about<long>(range + page, block));
}

void copy_rules() {
    CUcontext primary = start(), peer;
    CUdeviceptr to = zeros(2), from = to + 4;
    CUmemcpyAttributes hints = {};
    size_t size = 4, first = 0, past = 1;
    GIVES(INVALID_VALUE, cuMemcpyBatchAsync(&to, &from, &size, 1, &hints, &first, 1, CU_STREAM_PER_THREAD));
    hints.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    GIVES(INVALID_VALUE, cuMemcpyBatchAsync(&to, &from, &size, 1, &hints, &past, 1, CU_STREAM_PER_THREAD));
    OK(cuMemcpyBatchAsync(&to, &from, &size, 1, &hints, &first, 1, CU_STREAM_PER_THREAD));
    const auto pointer = CU_MEMCPY_OPERAND_TYPE_POINTER;
    CUDA_MEMCPY3D_BATCH_OP box = {{pointer, {{from}}}, {pointer, {{to}}}, {4, 1, 0}, hints.srcAccessOrder};
    GIVES(INVALID_VALUE, cuMemcpy3DBatchAsync(1, &box, 0, CU_STREAM_PER_THREAD));
    box.extent.depth = 1;
    GIVES(INVALID_VALUE, cuMemcpy3DBatchAsync(1, &box, 1, CU_STREAM_PER_THREAD));
    OK(cuMemcpy3DBatchAsync(1, &box, 0, CU_STREAM_PER_THREAD));
    box.src.op.ptr.rowLength = 3;
    GIVES(INVALID_VALUE, cuMemcpy3DBatchAsync(1, &box, 0, CU_STREAM_PER_THREAD));

    OK(cuCtxCreate(&peer, nullptr, 0, 1));
    from = zeros(1);
    OK(cuLaunchHostFunc(0, [](void*) { usleep(50000); }, nullptr));
    OK(cuMemsetD32Async(from, 6, 1, 0));
    OK(cuCtxSetCurrent(primary));
    CUDA_MEMCPY3D_PEER copy = {};
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = from, copy.srcContext = peer, copy.dstDevice = to, copy.dstContext = primary;
    copy.WidthInBytes = 4, copy.Height = copy.Depth = 1;
    OK(cuMemcpy3DPeer(&copy));
    EXPECT(word(to) == 6);
}

CUresult create_array(CUarray* array, size_t width, size_t height, size_t depth, unsigned flags) {
    CUDA_ARRAY3D_DESCRIPTOR shape = {width, height, depth, CU_AD_FORMAT_UNSIGNED_INT8, 1, flags};
    return cuArray3DCreate(array, &shape);
}

void texture_rules() {
    start();
    CUarray array;
    CUmipmappedArray mipmapped;
    CUDA_ARRAY3D_DESCRIPTOR wide = {32769, 0, 0, CU_AD_FORMAT_FLOAT, 1, 0};
    GIVES(INVALID_VALUE, cuMipmappedArrayCreate(&mipmapped, &wide, 2));
    GIVES(INVALID_VALUE, create_array(&array, 32769, 1, 0, CUDA_ARRAY3D_TEXTURE_GATHER));
    GIVES(INVALID_VALUE, create_array(&array, 32769, 0, 0, CUDA_ARRAY3D_SURFACE_LDST));
    GIVES(INVALID_VALUE, create_array(&array, 8193, 1, 16385, 0));
    OK(create_array(&array, 1, 1, 32768, 0));

    CUmodule module;
    CUtexref texture;
    CUsurfref surface;
    OK(cuModuleLoadData(&module, (ADD + ".global .texref picture; .global .surfref canvas;").c_str()));
    OK(cuModuleGetTexRef(&texture, module, "picture"));
    OK(cuModuleGetSurfRef(&surface, module, "canvas"));
    GIVES(INVALID_VALUE, cuSurfRefSetArray(surface, array, 0));
    OK(create_array(&array, 4, 4, 0, CUDA_ARRAY3D_SURFACE_LDST));
    OK(cuSurfRefSetArray(surface, array, 0));
    CUdeviceptr data = zeros(64);
    CUDA_ARRAY_DESCRIPTOR shape = {4, 2, CU_AD_FORMAT_FLOAT, 1};
    GIVES(INVALID_VALUE, cuTexRefSetAddress2D(texture, &shape, data + 4, 32));
    GIVES(INVALID_VALUE, cuTexRefSetAddress2D(texture, &shape, data, 36));
    OK(cuTexRefSetAddress2D(texture, &shape, data, 32));
    GIVES(INVALID_VALUE, cuTexRefSetFilterMode(texture, CUfilter_mode(2)));

    CUtexObject object;
    CUDA_RESOURCE_DESC linear = {CU_RESOURCE_TYPE_LINEAR};
    CUDA_TEXTURE_DESC ignored = {{CUaddress_mode(9)}, CUfilter_mode(9)};
    linear.res.linear = {data, CU_AD_FORMAT_FLOAT, 1, 256};
    OK(cuTexObjectCreate(&object, &linear, &ignored, nullptr));
}

__global__ void use_locals(int* out, int pick) {
    int table[4096];
    for (int i = 0; i < 4096; i++) table[i ^ pick] = i + threadIdx.x;
    atomicAdd(out, table[pick] - threadIdx.x + 1);
}

__device__ __noinline__ int descend(int depth) { return depth < 0 ? 0 : 3 * descend(depth + 1) ^ depth; }

__global__ void run_away(int* out) { *out = descend(*out); }

__global__ void split_barrier() {
    if (threadIdx.x < 32) asm volatile("bar.sync 1;");
    else asm volatile("bar.sync 2;");
}

void stacks() {
    CUcontext context;
    start();
    CUdeviceptr data = zeros(1);
    use_locals<<<4, 1024>>>((int*)data, 77);
    EXPECT(word(data) == 4096);
    run_away<<<1, 64>>>((int*)data);
    GIVES(ILLEGAL_ADDRESS, cuCtxSynchronize());
    OK(cuCtxCreate(&context, nullptr, 0, 0));
    split_barrier<<<1, 64>>>();
    GIVES(LAUNCH_FAILED, cuCtxSynchronize());
}

void wrong_side() {
    start();
    printf("%d\n", *(int*)zeros(1));
}

long resident_pages() {
    long size, resident = 0;
    FILE* file = fopen("/proc/self/statm", "r");
    EXPECT(fscanf(file, "%ld %ld", &size, &resident) == 2);
    fclose(file);
    return resident;
}

void endurance() {
    start();
    CUfunction add = load(ADD.c_str(), "add");
    CUdeviceptr data = zeros(1), temporary;
    long early = 0;
    for (int round = 0; round < 1000000; round++) {
        CUevent event;
        OK(launch(add, data, -99));
        OK(cuMemAllocAsync(&temporary, 1 + round % 5000, 0));
        OK(cuMemFreeAsync(temporary, 0));
        OK(cuEventCreate(&event, 0));
        OK(cuEventDestroy(event));
        if (round == 100000) early = resident_pages();
    }
    EXPECT(word(data) == 1000000 && resident_pages() < early + 8192);
}

int main(int, char** arguments) {
    std::map<std::string, void (*)()> parts = {
        {"contexts", contexts},   {"modules", modules},   {"streams", streams},     {"graphs", graphs},
        {"processes", processes}, {"children", children}, {"endurance", endurance}, {"stacks", stacks},
        {"wrong_side", wrong_side}, {"priorities", priorities}, {"graph_rules", graph_rules}, {"pools", pools},
        {"context_rules", context_rules}, {"kernel_rules", kernel_rules}, {"memory_rules", memory_rules},
        {"texture_rules", texture_rules}, {"copy_rules", copy_rules},
    };
    parts.at(arguments[1])();
}
