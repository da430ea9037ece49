#include <cuda_runtime.h>

#include "crop.h"

namespace {

constexpr int kBlocks = 1024, kThreads = 256;

__global__ void crop_kernel(Job job) {
  const int64_t stride = int64_t(gridDim.x) * blockDim.x;
  for (int64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < job.outputs(); index += stride)
    job.crops[index] = sample(job, index);
}

// Memory on the GPU, filled from `host` if that is given. It does nothing after an error.
template <typename T> struct DeviceArray {
  T *data = nullptr;

  DeviceArray(const T *host, int64_t count, cudaError_t &status) {
    if (status == cudaSuccess) status = cudaMalloc(&data, count * sizeof(T));
    if (status == cudaSuccess && host)
      status = cudaMemcpy(data, host, count * sizeof(T), cudaMemcpyHostToDevice);
  }
  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray() { cudaFree(data); }
};

} // namespace

const char *gpu_forward(const Job &job) {
  if (job.outputs() == 0) return nullptr;
  cudaError_t status = cudaSuccess;
  DeviceArray<float> images(job.images, job.batch * job.channels * job.height * job.width, status);
  DeviceArray<float> boxes(job.boxes, 4 * job.count, status);
  DeviceArray<int32_t> owners(job.owners, job.count, status);
  DeviceArray<float> crops(nullptr, job.outputs(), status);
  if (status == cudaSuccess) {
    Job there = job;
    there.images = images.data;
    there.boxes = boxes.data;
    there.owners = owners.data;
    there.crops = crops.data;
    crop_kernel<<<kBlocks, kThreads>>>(there);
    status = cudaGetLastError();
  }
  if (status == cudaSuccess)
    status = cudaMemcpy(job.crops, crops.data, job.outputs() * sizeof(float), cudaMemcpyDeviceToHost);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

int usable_gpus() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}
