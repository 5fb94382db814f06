// A kernel enqueues blocks: one with an offset, and after it one with two local arrays.
kernel void parent(global int *out) {
    if (get_global_id(0) != 0) return;
    queue_t queue = get_default_queue();
    int scale = out[0] + 3;
    clk_event_t events[2];
    void (^fill)(void) = ^{ out[get_global_id(0)] = scale * get_global_id(0) + get_work_dim(); };
    out[0] = enqueue_kernel(queue, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(4, 4, 2), 0, NULL, &events[0], fill);
    enqueue_marker(queue, 1, &events[0], &events[1]);
    size_t sizes[2] = {2, 2};
    void (^mirror)(local void *, local void *) = ^(local void *first, local void *second) {
        local int *values = first, *doubles = second;
        int item = get_local_linear_id();
        values[item] = out[4 + item];
        doubles[item] = 2 * values[item];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[8 + item] = values[3 - item] + doubles[3 - item];
    };
    out[1] = enqueue_kernel(queue, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_2D(sizes, sizes), 1, &events[1], NULL, mirror, 16u, 32u);
    out[2] = is_valid_event(events[1]);
    out[3] = get_kernel_work_group_size(fill) > 0;
    release_event(events[0]);
    release_event(events[1]);
}
