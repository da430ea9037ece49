#include "crop.h"

const char *cpu_forward(const Job &job) {
  for (int64_t index = 0; index < job.outputs(); ++index) job.crops[index] = sample(job, index);
  return nullptr;
}
