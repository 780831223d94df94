// The losses, which loss.rs in crates/core defines.

// w·value, and 0 for w = 0 even where the value overflowed.
FS_FUNCTION double weighted(double weight, double value) { return weight > 0 ? weight * value : 0; }

// Adds w·ℓ to `loss` and returns w·∂ℓ/∂m. With z = m for label 0 and −m for label 1:
// ℓ = max(z, 0) + ln(1 + e^−|z|) and ∂ℓ/∂m = ±sigmoid(z).
FS_FUNCTION double logistic(Real margin, double label, double weight, double* loss) {
  const Real sign = label > 0 ? -1 : 1, z = sign * margin, e = exp(-fabs(z));
  *loss += weighted(weight, fmax(z, (Real)0) + log1p(e));
  return weighted(weight, sign * (z < 0 ? e : 1) / (1 + e));
}

// Turns a row's margins, `stride` apart, into w·∂ℓ/∂m and returns ℓ. With M the largest margin:
// ℓ = ln Σ exp(mₖ − M) + M − m_y and ∂ℓ/∂mₖ = softmaxₖ − (k = y).
FS_FUNCTION double softmax(Output margins, fs_long stride, int classes, double label, double weight) {
  double largest = -FS_INFINITY, own = 0, total = 0;
  for (int k = 0; k < classes; k++) {
    const double margin = margins[k * stride];
    largest = fmax(largest, margin);
    if (k == label) own = margin;
  }
  for (int k = 0; k < classes; k++) {
    const double e = exp(margins[k * stride] - largest);
    margins[k * stride] = e;
    total += e;
  }
  const double scale = 1 / total, loss = log(total) + (largest - own);
  for (int k = 0; k < classes; k++) {
    margins[k * stride] = weighted(weight, margins[k * stride] * scale - (k == label ? 1 : 0));
  }
  return loss;
}

#ifdef FS_LOSS
// As `loss_code` in passes/mod.rs numbers them.
enum { LOGISTIC, UNDERFLOWING_SOFTMAX, SOFTMAX, SQUARED, HINGE, HUBER, SURVIVAL };

// Σ w·ℓ, and its extras.
#define FS_LOSS_SUMS (FS_LOSS >= SQUARED ? 3 : 1)

// `softmax`, which returns w·ℓ.
FS_FUNCTION double softmax_loss(Output margins, fs_long stride, int classes, double label, double weight) {
  const double loss = softmax(margins, stride, classes, label, weight);
  return weighted(weight, FS_LOSS == UNDERFLOWING_SOFTMAX && loss > -FS_LN_SMALLEST_PROBABILITY ? FS_INFINITY : loss);
}

// For a loss of one margin: adds to its `sums`, of which there is room for 3, and returns w·∂ℓ/∂m.
FS_FUNCTION double residual_of(Real product, double intercept, double label, double weight, Input parameters,
                               double* sums) {
  if (FS_LOSS == LOGISTIC) return logistic(product + (Real)intercept, label, weight, sums);
  const double margin = product + intercept, first = FS_LOAD(parameters), second = FS_LOAD(parameters + 1);
  double loss, slope, extras[2] = {0, 0};
  if (FS_LOSS == SQUARED) {
    slope = margin - (label - first) * second;
    loss = 0.5 * slope * slope;
    extras[0] = fabs(slope);
    extras[1] = margin * margin;
  } else if (FS_LOSS == HINGE) {
    const double sign = 2 * label - 1;
    loss = fmax(1 - sign * margin, 0.0);
    slope = loss > 0 ? -sign : 0;
  } else if (FS_LOSS == HUBER) {
    const double r = label - margin, z = fabs(r) <= first * second ? r / first : copysign(second, r);
    extras[0] = 0.5 * (1 - z * z);
    loss = first * extras[0] + z * r;
    slope = -z;
  } else {
    const double event = label > 0 ? 1 : 0, z = (log(fabs(label)) - margin) / first, e = exp(z);
    loss = event * (second - z) + e;
    slope = (event - e) / first;
    extras[0] = event + (event - e) * z;
  }
  sums[0] += weighted(weight, loss);
  sums[1] += weighted(weight, extras[0]);
  sums[2] += weighted(weight, extras[1]);
  return weighted(weight, slope);
}
#endif
