// One output value of a bilinear crop-and-resize. The CPU loop and the CUDA kernel share it.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

struct Job {
  const float *images;   // batch x channels x height x width
  const float *boxes;    // count x (top, left, bottom, right), where 0 to 1 spans the image
  const int32_t *owners; // count: the image that each box is cut from
  float *crops;          // count x channels x crop_height x crop_width
  int64_t batch, channels, height, width, count, crop_height, crop_width;
  float outside; // for a point beyond the image's edge

  ON_BOTH int64_t outputs() const { return count * channels * crop_height * crop_width; }
};

// The place, in pixels, of sample `at` among `samples`. A single sample lies in the middle.
ON_BOTH inline double position(float from, float to, int64_t at, int64_t samples, int64_t size) {
  const double part = samples > 1 ? double(at) / (samples - 1) : 0.5;
  return (from * (1 - part) + to * part) * (size - 1);
}

ON_BOTH inline float sample(const Job &job, int64_t index) {
  const int64_t column = index % job.crop_width;
  const int64_t row = index / job.crop_width % job.crop_height;
  const int64_t channel = index / job.crop_width / job.crop_height % job.channels;
  const int64_t number = index / job.crop_width / job.crop_height / job.channels;
  const float *box = job.boxes + 4 * number;
  const double y = position(box[0], box[2], row, job.crop_height, job.height);
  const double x = position(box[1], box[3], column, job.crop_width, job.width);
  // Written so that a NaN counts as outside.
  if (!(y >= 0 && y <= job.height - 1 && x >= 0 && x <= job.width - 1)) return job.outside;

  const float *plane =
      job.images + (job.owners[number] * job.channels + channel) * job.height * job.width;
  const float *upper = plane + int64_t(floor(y)) * job.width;
  const float *lower = plane + int64_t(ceil(y)) * job.width;
  const int64_t left = int64_t(floor(x)), right = int64_t(ceil(x));
  const double across = x - floor(x), down = y - floor(y);
  const double above = upper[left] * (1 - across) + upper[right] * across;
  const double below = lower[left] * (1 - across) + lower[right] * across;
  return float(above * (1 - down) + below * down);
}

// Each returns null, or what went wrong.
const char *cpu_forward(const Job &job);
const char *gpu_forward(const Job &job);
int usable_gpus();
