// A rule at one iteration, as `steps.py` lays it out. Both kernels read it.
#pragma once

namespace tcfr {

struct Step {
  float positive, negative, upcoming;  // the discounts of `Variant.discounts`
  float floor, trust;
  float average_decay, plan_weight;
  float dither;
};

}  // namespace tcfr
