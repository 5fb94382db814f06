// Uses what library.cl defines.
typedef struct { int scale; long offset; } Line;

extern global int calls;
int along(Line line, int4 points, int *last);
float2 neighbours(local int *shared, float own);

kernel void caller(global int *out) {
    local int shared[8];
    int item = get_global_id(0), last;
    Line line = {item, 10};
    float2 around = neighbours(shared, along(line, (int4)(1, 2, 0, item), &last));
    out[item] = 1000 * last + (int)(around.x - around.y);
    out[8 + item] = calls;
}
