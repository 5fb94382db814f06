// Packets go through a pipe, one by one and by reservation.
typedef struct { int key; float weights[3]; } Packet;

kernel void produce(global int *out, write_only pipe Packet packets) {
    int item = get_global_id(0);
    Packet packet = {item * item, {0, 0, item}};
    reserve_id_t place = work_group_reserve_write_pipe(packets, get_local_size(0));
    if (is_valid_reserve_id(place)) {
        write_pipe(packets, place, item, &packet);
        work_group_commit_write_pipe(packets, place);
    }
}

kernel void consume(global int *out, read_only pipe Packet packets) {
    if (get_global_id(0) != 0) return;
    Packet packet;
    out[0] = get_pipe_num_packets(packets);
    out[1] = get_pipe_max_packets(packets) >= 16;
    reserve_id_t place = reserve_read_pipe(packets, 3);
    read_pipe(packets, place, 2, &packet);
    commit_read_pipe(packets, place);
    out[2] = packet.key;
    for (int next = 3; read_pipe(packets, &packet) == 0; next++) out[next] = packet.key + (int)packet.weights[2];
}
