// The step between two separate products: margins[row·width + k], still without their intercepts,
// become residuals. Each share leaves a partial of `width` residual sums and the loss.
FS_KERNEL link_rows(FS_SHARES, fs_long width, fs_long is_softmax, Input intercepts, Output margins,
                    Output partials) {
  FS_SHARED double scratch[FS_THREADS];
  Output partial = partials + FS_GROUP * (width + 1);
  double loss = 0;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int row = FS_THREAD; row < span.rows; row += FS_THREADS) {
      Output own = margins + (span.first_row + row) * width;
      const double label = FS_LOAD((Input)span.labels + row), weight = weight_of(span, row);
      for (int k = 0; k < width; k++) own[k] += intercepts[k];
      if (is_softmax) {
        loss += softmax(own, 1, width, label, weight);
      } else {
        own[0] = logistic(own[0], label, weight, &loss);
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
  loss = sum_lanes(loss, FS_THREADS, scratch);
  if (FS_THREAD == 0) partial[width] = loss;
}
