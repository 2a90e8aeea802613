// The tutorials' kernels as CUDA C++. Each prints its time, and one value of its result.
#include "common.cuh"

__global__ void sum(const double2 *x, size_t n, double *total) {
  double own = 0;
  for (size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    own += x[i].x + x[i].y;
  block_sum_into(own, total);
}

__global__ void saxpy(float4 *y, float a, const float4 *x, size_t n) {
  size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 u = x[i], v = y[i];
  y[i] = {v.x + a * u.x, v.y + a * u.y, v.z + a * u.z, v.w + a * u.w};
}

__global__ void multiply(double *c, const double *__restrict__ a, const double *__restrict__ b, int n) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n || j >= n) return;
  double sum = 0;
  for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
  c[i * n + j] = sum;
}

__global__ void multiply_tiled(double *c, const double *a, const double *b, int n) {
  __shared__ double left[32][32], right[32][32];
  int x = threadIdx.x, y = threadIdx.y, i = blockIdx.y * 32 + y, j = blockIdx.x * 32 + x;
  double sum = 0;
  for (int start = 0; start < n; start += 32) {
    left[y][x] = i < n && start + x < n ? a[i * n + start + x] : 0;
    right[y][x] = j < n && start + y < n ? b[(start + y) * n + j] : 0;
    __syncthreads();
    for (int k = 0; k < 32; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (i < n && j < n) c[i * n + j] = sum;
}

struct Weights { float at[3][3]; };

__global__ void convolve(float *__restrict__ out, const float *__restrict__ image, Weights weights, int n) {
  int first = (blockIdx.y * blockDim.y + threadIdx.y) * 8, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (first >= n || j >= n) return;
#pragma unroll
  for (int i = first; i < first + 8; i++) {
    float sum = 0;
    for (int p = 0; p < 3; p++)
      for (int q = 0; q < 3; q++) sum += weights.at[p][q] * image[(i + 2 - p) * (n + 2) + j + 2 - q];
    out[i * n + j] = sum;
  }
}

template <class T> __global__ void sawtooth(T *a, size_t n) {
  size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
  if (i < n) a[i] = i % 13;
}

template <class T> T *filled(size_t n) {
  T *a = device_zeros<T>(n);
  sawtooth<<<(n + 255) / 256, 256>>>(a, n);
  return a;
}

int main() {
  size_t n = 1 << 27;
  double *x = filled<double>(n), *total = device_zeros<double>(1);
  double t = median_seconds(15, [&] { cudaMemset(total, 0, 8); }, [&] { sum<<<132 * 16, 512>>>((double2 *)x, n / 2, total); });
  printf("sum: %.0f checked, %.4f ms\n", to_host(total), t * 1e3);

  n = 1 << 28;
  float *u = filled<float>(n), *v = device_zeros<float>(n);
  t = median_seconds(7, [&] { saxpy<<<n / 1024, 256>>>((float4 *)v, 2, (float4 *)u, n / 4); });
  printf("saxpy: %.0f checked, %.4f ms\n", to_host(v + n - 1), t * 1e3);

  int side = 2048;
  double *b = filled<double>(side * side), *c = device_zeros<double>(side * side);
  t = median_seconds(15, [&] { multiply<<<dim3(side / 32, side / 8), dim3(32, 8)>>>(c, x, b, side); });
  printf("multiply: %.0f checked, %.4f ms\n", to_host(c + side * side - 1), t * 1e3);
  CHECK(cudaMemset(c, 0, side * side * 8));
  t = median_seconds(15, [&] { multiply_tiled<<<dim3(side / 32, side / 32), dim3(32, 32)>>>(c, x, b, side); });
  printf("multiply_tiled: %.0f checked, %.4f ms\n", to_host(c + side * side - 1), t * 1e3);

  side = 16384;
  float *image = filled<float>((side + 2) * (side + 2));
  Weights weights = {{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}};
  t = median_seconds(15, [&] { convolve<<<dim3(side / 128, side / 16), dim3(128, 2)>>>(v, image, weights, side); });
  printf("convolve: %.0f checked, %.4f ms\n", to_host(v + side * side - 1), t * 1e3);
}
