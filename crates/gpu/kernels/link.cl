// The step between two separate products: margins[row·width + k], still without their intercepts,
// become residuals. Each share leaves a partial of `width` residual sums and the sums of the loss.
FS_KERNEL link_rows(FS_SHARES, fs_long width, Input intercepts, Output margins,
                    Output partials) {
  FS_SHARED double scratch[FS_THREADS];
  Output partial = partials + FS_GROUP * (width + FS_LOSS_SUMS);
  double losses[3] = {0, 0, 0};
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int row = FS_THREAD; row < span.rows; row += FS_THREADS) {
      Output own = margins + (span.first_row + row) * width;
      const double label = FS_LOAD((Input)span.labels + row), weight = weight_of(span, row);
      if (FS_LOSS == UNDERFLOWING_SOFTMAX || FS_LOSS == SOFTMAX) {
        for (int k = 0; k < width; k++) own[k] += intercepts[k];
        losses[0] += softmax_loss(own, 1, width, label, weight);
      } else {
        own[0] = residual_of(own[0], intercepts[0], label, weight, intercepts + 1, losses);
      }
    }
  }
  // Each thread reads back only the rows that it wrote.
  for (int k = 0; k < width; k++) {
    double sum = 0;
    FS_EACH_SPAN(at, FS_GROUP) {
      for (int row = FS_THREAD; row < spans[at].rows; row += FS_THREADS) {
        sum += margins[(spans[at].first_row + row) * width + k];
      }
    }
    sum = sum_lanes(sum, FS_THREADS, scratch);
    if (FS_THREAD == 0) partial[k] = sum;
  }
  FS_UNROLL for (int k = 0; k < FS_LOSS_SUMS; k++) {
    const double sum = sum_lanes(losses[k], FS_THREADS, scratch);
    if (FS_THREAD == 0) partial[width + k] = sum;
  }
}
