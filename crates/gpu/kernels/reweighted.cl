// The middle step of panel.cl for `Statistic::Reweighted`. glm.rs in crates/core explains the model.

enum { POWER, LOGIT, PROBIT, CLOGLOG };

typedef struct {
  double variance_power, link, link_power, is_start;
} Glm;

#define MARGIN 1e-16
#define LARGEST 1.7976931348623157e308
#define WIDEST_PROBIT 8.209536151601387

// NaN stays NaN.
FS_FUNCTION double within(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

FS_FUNCTION double power(double x, double p) { return p == 0 ? 1 : p == 1 ? x : p == 2 ? x * x : p == -1 ? 1 / x : pow(x, p); }

FS_FUNCTION double normal_density(double z) { return 0.3989422804014327 * exp(-0.5 * z * z); }

FS_FUNCTION double normal_below(double z) { return 0.5 * erfc(-0.7071067811865476 * z); }

FS_FUNCTION double normal_quantile(double p) {
  const double tail = p < 0.5 ? p : 1 - p;
  double z = -sqrt(-2 * log(2 * tail));
  _Pragma("unroll 1")
  for (int step = 0; step < 6; step++) {
    const double below = normal_below(z);
    z -= log(below / tail) * below / normal_density(z);
  }
  return copysign(z, p - 0.5);
}

FS_FUNCTION double link_of(Glm glm, double mean) {
  if (glm.link == POWER) return glm.link_power == 0 ? log(mean) : power(mean, glm.link_power);
  if (glm.link == LOGIT) return log(mean / (1 - mean));
  return glm.link == PROBIT ? normal_quantile(mean) : log(-log1p(-mean));
}

FS_FUNCTION double link_inverse(Glm glm, double eta) {
  if (glm.link == POWER) return glm.link_power == 0 ? exp(eta) : power(eta, 1 / glm.link_power);
  if (glm.link == LOGIT) return 1 / (1 + exp(-eta));
  return glm.link == PROBIT ? normal_below(eta) : -expm1(-exp(eta));
}

FS_FUNCTION double link_slope(Glm glm, double mean, double eta) {
  if (glm.link == POWER) return glm.link_power == 0 ? 1 / mean : glm.link_power * power(mean, glm.link_power - 1);
  if (glm.link == LOGIT) return 1 / (mean * (1 - mean));
  if (glm.link == PROBIT) return 1 / normal_density(within(eta, -WIDEST_PROBIT, WIDEST_PROBIT));
  return 1 / ((mean - 1) * log1p(-mean));
}

FS_FUNCTION double within_range(Glm glm, double mean) {
  return within(mean, glm.variance_power == 0 ? -LARGEST : MARGIN, glm.variance_power < 0 ? 1 - MARGIN : LARGEST);
}

FS_FUNCTION double first_mean(Glm glm, double label, double weight) {
  const double p = glm.variance_power, share = (weight * label + 0.5) / (weight + 1);
  if (p < 0) return share > 0 && share < 1 ? share : FS_NAN;
  if (p == 0) return label;
  if (label < 0 || (label == 0 && p >= 2)) return FS_NAN;
  return p == 1 ? fmax(label, 0.1) : label == 0 ? 0.1 : label;
}

FS_KERNEL panel_factors(FS_PANEL) {
  Input tail = coefficients + cols + 1;
  const Glm glm = {tail[1], tail[2], tail[3], tail[4]};
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int row = FS_THREAD; row < span.rows; row += FS_THREADS) {
      const fs_long in_panel = span.first_row + row - first_row;
      const double label = ((Input)span.labels)[row], margin = phis[in_panel];
      const double baseline = span.baselines ? ((Input)span.baselines)[row] : 0;
      double weight = weight_of(span, row), response = 0;
      if (glm.is_start != 0) {
        response = link_of(glm, within_range(glm, first_mean(glm, label, weight))) - baseline;
      } else if (weight > 0) {
        const double mean = within_range(glm, link_inverse(glm, margin + baseline));
        const double slope = link_slope(glm, mean, margin + baseline);
        response = margin + (label - mean) * slope;
        weight /= slope * slope * (glm.variance_power < 0 ? mean * (1 - mean) : power(mean, glm.variance_power));
      }
      panel[in_panel * side + cols] = phis[in_panel] = sqrt(weight);
      panel[in_panel * side + cols + 1] = sqrt(weight) * (response - tail[0]);
    }
  }
}
