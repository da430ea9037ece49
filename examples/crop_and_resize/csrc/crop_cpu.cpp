#include "crop.h"

const char *crop_on_cpu(const Job &job) {
  for (int64_t index = 0; index < job.outputs(); ++index) job.crops[index] = sample(job, index);
  return nullptr;
}
