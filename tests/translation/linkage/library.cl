// Functions and a variable for caller.cl, with each kind of parameter.
typedef struct { int scale; long offset; } Line;

global int calls = 100;
constant int primes[4] = {2, 3, 5, 7};

int along(Line line, int4 points, int *last) {
    atomic_inc(&calls);
    *last = points.w + primes[get_global_id(0) % 4];
    return line.scale * (points.x + points.y) + line.offset;
}

float2 neighbours(local int *shared, float own) {
    size_t item = get_local_id(0), size = get_local_size(0);
    shared[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    return (float2)(shared[(item + 1) % size], shared[(item + size - 1) % size]);
}
