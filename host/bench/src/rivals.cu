// The bundled work in rounds, as plain CUDA kernels. Every argument has 64 bits. To renew rivals.ptx:
//   nvcc -O3 --fmad=false -arch=sm_75 -Werror all-warnings --ptx rivals.cu
//   sed -i 's/^.version .*/.version 6.3/' rivals.ptx    # so that older drivers take it

typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void

constexpr u32 ALL_LANES = ~0u;

__device__ static u32 thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

// One generation of Life on a torus, with a thread and a byte for each cell.
KERNEL life(const u8 *__restrict__ cells, u8 *__restrict__ next, u64 width) {
  const u32 side = width, all = side * side, cell = thread();
  if (cell >= all) return;
  const u32 x = cell % side, row = cell - x;
  const u32 left = (x ? x : side) - 1, right = x + 1 < side ? x + 1 : 0;
  const u32 above = (row ? row : all) - side, below = row + side < all ? row + side : 0;
  const u32 around = cells[above + left] + cells[above + x] + cells[above + right] + cells[row + left] +
                     cells[row + right] + cells[below + left] + cells[below + x] + cells[below + right];
  next[cell] = (around | cells[cell]) == 3;
}

// The first half of an iteration of PageRank, with a thread for each link. The links are sorted by their targets, so a
// warp adds up each target's run, and needs one atomic operation for it. `totals` has the rank of the pages with no link
// out: of the last iteration, and of this one so far.
KERNEL gather(const uint2 *links, const double *shares, double *sums, double *totals, u64 count) {
  const u32 at = thread(), lane = at % 32;
  if (at == 0) totals[0] = totals[1], totals[1] = 0;
  if (at - lane >= (u32)count) return;
  const uint2 link = at < (u32)count ? links[at] : make_uint2(0, ~0u);
  const u32 starts = __ballot_sync(ALL_LANES, __shfl_up_sync(ALL_LANES, link.y, 1) != link.y) | 1;
  const u32 rest = min((u32)__ffs(starts >> lane >> 1) - 1, 31 - lane);
  double sum = shares[link.x];
  for (u32 distance = 1; distance < 32; distance *= 2) {
    const double further = __shfl_down_sync(ALL_LANES, sum, distance);
    if (distance <= rest) sum += further;
  }
  if (starts >> lane & 1 && link.y != ~0u) atomicAdd(sums + link.y, sum);
}

// The second half, with a thread for each page.
KERNEL rank(double *sums, const double *links_out, double *ranks, double *shares, double *totals, u64 count) {
  const u32 page = thread();
  double stuck = 0;
  if (page < (u32)count) {
    const double own = (0.15 + 0.85 * totals[0]) / count + 0.85 * sums[page], links = links_out[page];
    sums[page] = 0, ranks[page] = own, shares[page] = own / fmax(links, 1.0);
    stuck = links == 0 ? own : 0;
  }
  for (u32 distance = 16; distance != 0; distance /= 2) stuck += __shfl_down_sync(ALL_LANES, stuck, distance);
  if (page % 32 == 0) atomicAdd(totals + 1, stuck);
}

// One level of a breadth-first search, with a thread for each edge. `deepest` is in the host's memory.
KERNEL level(const uint2 *edges, u32 *hops, u64 *deepest, u64 depth, u64 count) {
  if (thread() >= (u32)count) return;
  const uint2 edge = edges[thread()];
  if (hops[edge.y] == ~0u && hops[edge.x] == (u32)depth) hops[edge.y] = depth + 1, *deepest = depth + 1;
}

// Circles has a counting sort into cubes whose side is the radius, and then a thread for each agent.
constexpr float RADIUS = 2;

__device__ static u32 along(float position, u32 side) { return min((u32)(position / RADIUS), side - 1); }

__device__ static u32 cube(float4 agent, u32 side) {
  return (along(agent.z, side) * side + along(agent.y, side)) * side + along(agent.x, side);
}

KERNEL tally(const float4 *agents, u32 *counts, u32 *ranks, u64 side, u64 count) {
  if (thread() < (u32)count) ranks[thread()] = atomicAdd(counts + cube(agents[thread()], side), 1);
}

// Each block has whole warps, and a count for each thread. It clears those, and writes the sum before each and the sum of all.
KERNEL scan(u32 *counts, u32 *starts, u32 *sums) {
  __shared__ u32 warps[32];
  const u32 own = counts[thread()], lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const auto up_to = [lane](u32 sum) {
    for (u32 distance = 1; distance < 32; distance *= 2) {
      const u32 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
      if (lane >= distance) sum += earlier;
    }
    return sum;
  };
  u32 sum = up_to(own);
  if (lane == 31) warps[warp] = sum;
  __syncthreads();
  if (warp == 0) warps[lane] = up_to(lane < blockDim.x / 32 ? warps[lane] : 0);
  __syncthreads();
  sum += warp ? warps[warp - 1] : 0;
  counts[thread()] = 0, starts[thread()] = sum - own;
  if (threadIdx.x == blockDim.x - 1) sums[blockIdx.x] = sum;
}

// Adds the sum of the earlier blocks.
KERNEL carry(u32 *starts, const u32 *before) { starts[thread()] += before[blockIdx.x]; }

KERNEL place(const float4 *agents, const u32 *starts, const u32 *ranks, float4 *unsorted, u64 side, u64 count) {
  if (thread() >= (u32)count) return;
  float4 agent = agents[thread()];
  agent.w = __uint_as_float(thread());
  unsorted[starts[cube(agent, side)] + ranks[thread()]] = agent;
}

// Puts each cube's agents in the order of their indices, so that every run gives the same bits.
KERNEL order(const float4 *unsorted, const u32 *starts, float4 *sorted, u64 side, u64 count) {
  if (thread() >= (u32)count) return;
  const float4 agent = unsorted[thread()];
  const u32 own = cube(agent, side), first = starts[own], end = starts[own + 1];
  u32 at = first;
  for (u32 other = first; other < end; other++) at += __float_as_uint(unsorted[other].w) < __float_as_uint(agent.w);
  sorted[at] = agent;
}

// The sine of this many turns, as `circles.rs` computes it.
__device__ static float polynomial(float turns) {
  const float from_half = 0.5f - turns, angle = 6.2831855f * (0.25f - fabsf(0.25f - fabsf(from_half)));
  const float factors[] = {1.f / 110, 1.f / 72, 1.f / 42, 1.f / 20, 1.f / 6};
  float series = 1;
  for (const float factor : factors) series = 1 - factor * (angle * angle) * series;
  return copysignf(angle * series, from_half);
}

template <bool USES_SINF>
__device__ static void move(const float4 *sorted, const u32 *starts, float4 *agents, u32 side, u32 count) {
  if (thread() >= count) return;
  const float4 own = sorted[thread()];
  const u32 x = along(own.x, side), y = along(own.y, side), z = along(own.z, side);
  const u32 first = max(x, 1u) - 1, end = min(x + 2, side);
  float3 pull = {};
  u32 seen = 0;
  for (u32 layer = max(z, 1u) - 1; layer < min(z + 2, side); layer++) {
    for (u32 row = max(y, 1u) - 1; row < min(y + 2, side); row++) {
      const u32 *cubes = starts + (layer * side + row) * side;
      for (const float4 *next = sorted + cubes[first], *last = sorted + cubes[end]; next != last; next++) {
        const float4 other = *next;
        const float3 offset = {other.x - own.x, other.y - own.y, other.z - own.z};
        const float squared = offset.x * offset.x + offset.y * offset.y + offset.z * offset.z;
        if (squared > 0 && squared < RADIUS * RADIUS) {
          const float distance = sqrtf(squared), turns = distance / RADIUS;
          const float strength = -0.05f * (USES_SINF ? sinf(6.2831855f * turns) : polynomial(turns)) / distance;
          pull.x += strength * offset.x, pull.y += strength * offset.y, pull.z += strength * offset.z, seen++;
        }
      }
    }
  }
  const float share = max(seen, 1u);
  agents[__float_as_uint(own.w)] = {own.x + pull.x / share, own.y + pull.y / share, own.z + pull.z / share, 0};
}

KERNEL move_by_polynomial(const float4 *sorted, const u32 *starts, float4 *agents, u64 side, u64 count) {
  move<false>(sorted, starts, agents, side, count);
}

KERNEL move_by_sinf(const float4 *sorted, const u32 *starts, float4 *agents, u64 side, u64 count) {
  move<true>(sorted, starts, agents, side, count);
}
