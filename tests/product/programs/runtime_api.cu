// Checks the runtime calls that convert their arguments for the driver, against the toolkit's own headers.
#include <cstdio>
#include <cstring>
#include <thread>

int failures;

#define EXPECT(condition) \
    if (!(condition)) printf("line %d: %s (%s)\n", __LINE__, #condition, cudaGetErrorName(cudaGetLastError())), failures++
#define OK(call) EXPECT((call) == cudaSuccess)
#define FAILS(call, error) EXPECT((call) == error && cudaGetLastError() == error)

#if CUDART_VERSION < 13000
#define NO_EDGES
#else
#define NO_EDGES nullptr,
#endif

__device__ int table[8];
__managed__ int shared_with_host = 3;

__global__ void add(int* value, int amount) { atomicAdd(value, amount); }
__global__ void fetch(cudaTextureObject_t texture, float* out) { *out = tex2D<float2>(texture, 2.5f, 1.5f).y; }

int read(const int* pointer) {
    int value = -1;
    OK(cudaMemcpy(&value, pointer, sizeof value, cudaMemcpyDefault));
    return value;
}

void properties() {
    struct {
        cudaDeviceProp device;
        int guard = 77;
    } box;
    cudaDeviceProp& device = box.device;
    OK(cudaGetDeviceProperties(&device, 0));
    EXPECT(strstr(device.name, "rewarp") && box.guard == 77);
    int value;
#define SAME(field, attribute) \
    EXPECT(!cudaDeviceGetAttribute(&value, cudaDevAttr##attribute, 0) && size_t(value) == size_t(device.field))
    SAME(warpSize, WarpSize);
    SAME(maxGridSize[2], MaxGridDimZ);
    SAME(minor, ComputeCapabilityMinor);
    SAME(multiProcessorCount, MultiProcessorCount);
    SAME(maxTexture2DLinear[2], MaxTexture2DLinearPitch);
    SAME(maxSurfaceCubemapLayered[1], MaxSurfaceCubemapLayeredLayers);
    SAME(l2CacheSize, L2CacheSize);
    SAME(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
    SAME(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
    SAME(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
    SAME(memoryPoolsSupported, MemoryPoolsSupported);
    SAME(ipcEventSupported, IpcEventSupport);
    OK(cudaRuntimeGetVersion(&value));
    EXPECT(value == CUDART_VERSION);
    FAILS(cudaSetDevice(5), cudaErrorInvalidDevice);
    int twice[2] = {0, 0};
    OK(cudaSetValidDevices(twice, 1));
    FAILS(cudaSetValidDevices(twice, 2), cudaErrorInvalidValue);
    FAILS(cudaImportExternalMemory(nullptr, nullptr), cudaErrorNotSupported);
}

void launches(int* counter) {
    auto nested = [&] { return add<<<1, 2>>>(counter, 1), 10; };
    add<<<1, 3>>>(counter, nested());
    cudaLaunchConfig_t config{2, 4};
    OK(cudaLaunchKernelEx(&config, add, counter, 100));
    EXPECT(read(counter) == 832);

    add<<<1, 2048>>>(counter, 1);
    std::thread([] { OK(cudaGetLastError()); }).join();
    cudaError_t bad_shape = CUDART_VERSION < 13000 ? cudaErrorInvalidConfiguration : cudaErrorInvalidValue;
    EXPECT(cudaGetLastError() == bad_shape);

    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, add));
    EXPECT(attributes.maxThreadsPerBlock == 1024 && attributes.ptxVersion == 86);
    cudaKernel_t kernel;
    int amount = 168;
    void* arguments[] = {&counter, &amount};
    OK(cudaGetKernel(&kernel, add));
    OK(cudaLaunchKernel((const void*)kernel, 1, 1, arguments));
    EXPECT(read(counter) == 1000);

    FAILS(cudaLaunchCooperativeKernel((const void*)add, 1, 2048, arguments), bad_shape);
    OK(cudaLaunchCooperativeKernel((const void*)add, 1, 2, arguments));
    EXPECT(read(counter) == 1336);
}

void pointers(int* counter) {
    cudaPointerAttributes about;
    int on_stack = 9;
    EXPECT(!cudaPointerGetAttributes(&about, counter) && about.type == cudaMemoryTypeDevice && !about.hostPointer);
    EXPECT(!cudaPointerGetAttributes(&about, &on_stack) && about.type == cudaMemoryTypeUnregistered);
    EXPECT(!cudaPointerGetAttributes(&about, &shared_with_host) && about.type == cudaMemoryTypeManaged);
    EXPECT(shared_with_host == 3);
    OK(cudaMemcpyToSymbol(shared_with_host, &on_stack, sizeof on_stack));
    EXPECT(shared_with_host == 9);
    FAILS(cudaMemcpyToSymbol(table, &on_stack, 4, 32), cudaErrorInvalidValue);
    FAILS(cudaMemcpyToSymbol(table, &on_stack, 4, 0, cudaMemcpyDeviceToHost), cudaErrorInvalidMemcpyDirection);
#if CUDART_VERSION < 13000
    OK(cudaMemPrefetchAsync(&shared_with_host, 4, cudaCpuDeviceId));
    OK(cudaMemAdvise(&shared_with_host, 4, cudaMemAdviseSetPreferredLocation, 0));
#else
    OK(cudaMemPrefetchAsync(&shared_with_host, 4, {cudaMemLocationTypeHost}, 0));
#endif
}

void volumes() {
    cudaPitchedPtr volume;
    char bytes[3][4][8];
    OK(cudaMalloc3D(&volume, {8, 4, 3}));
    OK(cudaMemset3D(volume, 1, {8, 4, 3}));
    OK(cudaMemset3D(volume, 2, {5, 2, 2}));
    cudaMemcpy3DParms copy{};
    copy.srcPtr = volume;
    copy.dstPtr = {bytes, 8, 8, 4};
    copy.extent = {8, 4, 3};
    copy.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&copy));
    EXPECT(bytes[1][1][4] == 2 && bytes[1][1][5] == 1 && bytes[1][2][0] == 1 && bytes[2][0][0] == 1);

    cudaMemcpy3DPeerParms between{};
    between.srcPtr = between.dstPtr = volume;
    between.dstPos = {0, 0, 2};
    between.extent = {8, 4, 1};
    OK(cudaMemcpy3DPeer(&between));
    EXPECT(!cudaMemcpy3D(&copy) && bytes[2][0][0] == 2);
    between.dstDevice = 5;
    FAILS(cudaMemcpy3DPeerAsync(&between), cudaErrorInvalidDevice);
    FAILS(cudaMemcpy2D(bytes, 1ul << 31, volume.ptr, 8, 8, 2, cudaMemcpyDeviceToHost), cudaErrorInvalidPitchValue);
    OK(cudaMemset3D({volume.ptr, 0, 0, 0}, 3, {8, 1, 1}));
    OK(cudaFree(volume.ptr));
}

#if CUDART_VERSION < 13000
void batches(int* counter) {
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    void *to[] = {counter, nullptr}, *from[] = {&failures, &failures};
    size_t sizes[] = {4, 4}, start = 0, failed = 0;
    cudaMemcpyAttributes hints{cudaMemcpySrcAccessOrderStream};
    FAILS(cudaMemcpyBatchAsync(to, from, sizes, 2, &hints, &start, 1, &failed, stream), cudaErrorInvalidValue);
    EXPECT(failed == 1);
    OK(cudaStreamDestroy(stream));
}
#endif

void textures(int* scratch) {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<uchar2>(), three = {8, 8, 8, 0, cudaChannelFormatKindUnsigned};
    cudaArray_t array;
    FAILS(cudaMallocArray(&array, &three, 4, 4), cudaErrorInvalidChannelDescriptor);
    cudaChannelFormatDesc compressed = cudaCreateChannelDesc<cudaChannelFormatKindUnsignedBlockCompressed1>();
    FAILS(cudaMallocArray(&array, &compressed, 4, 4), cudaErrorNotSupported);
    OK(cudaMallocArray(&array, &format, 4, 4));
    unsigned char texels[32] = {}, run[10];
    for (int i = 0; i < 32; i++) texels[i] = i == 13 ? 255 : i;
    OK(cudaMemcpy2DToArray(array, 0, 0, texels, 8, 8, 4, cudaMemcpyHostToDevice));
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    OK(cudaMemcpyFromArray(run, array, 6, 1, sizeof run, cudaMemcpyDeviceToHost));
    EXPECT(!memcmp(run, texels + 14, sizeof run));

    // A 3D copy corrects a direction that puts the array on the host, and a 2D one does not.
    cudaMemcpy3DParms copy{array, {}, {}, nullptr, {}, {run, 8, 8, 1}, {4, 1, 1}, cudaMemcpyHostToHost};
    EXPECT(!cudaMemcpy3D(&copy) && !memcmp(run, texels, 8));
    FAILS(cudaMemcpy2DFromArray(run, 8, array, 0, 0, 8, 1, cudaMemcpyHostToHost), cudaErrorInvalidMemcpyDirection);

    cudaResourceDesc resource{cudaResourceTypeArray}, resource_back;
    memset(&resource_back, 0xff, sizeof resource_back);
    resource.res.array.array = array;
    cudaTextureDesc sampler{}, back;
    sampler.filterMode = cudaFilterModeLinear;
    sampler.addressMode[1] = cudaAddressModeBorder;
    sampler.borderColor[3] = 0.5f;
    cudaTextureObject_t texture;
    FAILS(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr), cudaErrorInvalidFilterSetting);
    sampler.readMode = cudaReadModeNormalizedFloat;
    OK(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    EXPECT(!cudaGetTextureObjectTextureDesc(&back, texture) && !memcmp(&back, &sampler, sizeof back));
    EXPECT(!cudaGetTextureObjectResourceDesc(&resource_back, texture) && resource_back.res.array.array == array);
    cudaResourceViewDesc view;
    FAILS(cudaGetTextureObjectResourceViewDesc(&view, texture), cudaErrorInvalidValue);
#if CUDART_VERSION >= 13000
    static_assert(sizeof resource_back == 144);
    EXPECT(resource_back.flags == 0);
#endif
    fetch<<<1, 1>>>(texture, (float*)scratch);
    EXPECT(read(scratch) == 0x3f800000);
    OK(cudaDestroyTextureObject(texture));
    OK(cudaFreeArray(array));
}

void graphs(int* counter) {
    cudaGraph_t graph;
    cudaGraphNode_t fill, kernel, copy;
    int amount = 5, result[8];
    void* arguments[] = {&counter, &amount};
    OK(cudaGraphCreate(&graph, 0));
    cudaGraphNodeParams filling = {cudaGraphNodeTypeMemset}, launching = {cudaGraphNodeTypeKernel};
    filling.memset = {counter, 0, 7, 4, 1, 1};
    OK(cudaGraphAddNode(&fill, graph, nullptr, NO_EDGES 0, &filling));
    launching.kernel.func = (void*)add;
    launching.kernel.gridDim = launching.kernel.blockDim = dim3(2);
    launching.kernel.kernelParams = arguments;
    OK(cudaGraphAddNode(&kernel, graph, &fill, NO_EDGES 1, &launching));
    OK(cudaGraphAddMemcpyNodeToSymbol(&copy, graph, nullptr, 0, table, counter, 4, 8, cudaMemcpyDeviceToDevice));
    OK(cudaGraphAddDependencies(graph, &kernel, &copy, NO_EDGES 1));

    size_t edges;
    cudaKernelNodeParams launch;
    cudaMemcpy3DParms copying;
    EXPECT(!cudaGraphGetEdges(graph, nullptr, nullptr, NO_EDGES &edges) && edges == 2);
    EXPECT(!cudaGraphKernelNodeGetParams(kernel, &launch) && launch.func == (void*)add && launch.gridDim.x == 2);
    EXPECT(!cudaGraphMemcpyNodeGetParams(copy, &copying) && copying.srcPtr.ptr == counter && copying.extent.width == 4);

    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphLaunch(executable, 0));
    OK(cudaMemcpyFromSymbol(result, table, sizeof result));
    EXPECT(result[2] == 27);
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
}

// The driver tells whether the runtime has started the device.
void flags() {
    int (*get_state)(int device, unsigned* flags, int* active), active = 0;
    unsigned flags = 0;
    OK(cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState", (void**)&get_state, 12000, 0));
    OK(cudaSetDeviceFlags(cudaDeviceScheduleYield));
    EXPECT(!get_state(0, &flags, &active) && active && flags == cudaDeviceScheduleYield);
}

int main() {
    // Everything must work again after a reset.
    for (int round = 0; round < 2; round++) {
        int* counter;
        OK(cudaMalloc(&counter, sizeof(int)));
        OK(cudaMemset(counter, 0, sizeof(int)));
        properties();
        launches(counter);
        if (round == 0) pointers(counter);
        volumes();
        textures(counter);
        graphs(counter);
#if CUDART_VERSION < 13000
        batches(counter);
#endif
        OK(cudaDeviceReset());
        flags();
        FAILS(cudaFree(counter), cudaErrorInvalidValue);
    }
    printf("%d checks failed\n", failures);
}
