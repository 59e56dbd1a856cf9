//! The confidence interval of a pass rate, and the test of whether two runs differ.

use std::f64::consts::LN_2;

/// The standard normal quantile for a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;

/// The runs of one case, of which `--repeat` makes several.
#[derive(Default)]
pub struct Tally {
    passed: u64,
    runs: u64,
}

impl Tally {
    pub fn add(&mut self, passed: bool) {
        self.passed += u64::from(passed);
        self.runs += 1;
    }

    /// Returns the share of the runs that passed.
    pub fn share(&self) -> f64 {
        self.passed as f64 / self.runs.max(1) as f64
    }
}

/// Returns the 95% Wilson score interval for `passed` of `cases`. A case that passes only
/// sometimes counts as a fraction. With no cases it is 0 to 1.
pub fn wilson_interval(passed: f64, cases: usize) -> [f64; 2] {
    let n = cases as f64;
    let lower_bound = |k: f64| {
        if k <= 0.0 {
            return 0.0;
        }
        let spread = Z * (k * (n - k) / n + Z * Z / 4.0).sqrt();
        (k + Z * Z / 2.0 - spread) / (n + Z * Z)
    };
    [lower_bound(passed), 1.0 - lower_bound(n - passed)]
}

/// Returns the p-value of the exact two-sided sign test, for so many changes in each direction.
pub fn sign_test(worse: usize, better: usize) -> f64 {
    let changes = worse + better;
    // The terms are kept as logarithms, since 2⁻ⁿ is too small for an `f64` past 1,074 changes.
    let mut log_term = -(changes as f64) * LN_2;
    let mut tail = log_term.exp();
    for k in 1..=worse.min(better) {
        log_term += ((changes - k + 1) as f64 / k as f64).ln();
        tail += log_term.exp();
    }
    (2.0 * tail).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::{sign_test, wilson_interval};

    #[track_caller]
    fn assert_close(actual: f64, expected: f64) {
        assert!(
            (actual - expected).abs() <= 1e-9 * expected,
            "{actual} is not {expected}"
        );
    }

    /// The values are SciPy 1.17.1's `binomtest(passed, runs).proportion_ci(method="wilson")`.
    #[test]
    fn the_interval_agrees_with_scipy() {
        for (passed, runs, low, high) in [
            (0, 1, 0.0, 0.7934506856227626),
            (1, 1, 0.20654931437723745, 1.0),
            (0, 20, 0.0, 0.16112515805281935),
            (19, 20, 0.763868806553258, 0.9911185511992047),
            (20, 20, 0.8388748419471808, 1.0),
            (143, 200, 0.6488465397039482, 0.7730499699538271),
            (9500, 10000, 0.9455528841569758, 0.9541015173094152),
        ] {
            let interval = wilson_interval(f64::from(passed), runs);
            assert_close(interval[0], low);
            assert_close(interval[1], high);
        }
    }

    /// The values are SciPy 1.17.1's `binomtest(worse, worse + better).pvalue`.
    #[test]
    fn the_sign_test_agrees_with_scipy() {
        for (worse, better, p) in [
            (1, 0, 1.0),
            (2, 1, 1.0),
            (3, 3, 1.0),
            (5, 0, 0.0625),
            (6, 0, 0.03125),
            (0, 11, 0.0009765625),
            (9, 2, 0.0654296875),
            (60, 40, 0.05688793364098089),
            (5100, 4900, 0.04658552770494645),
            (700, 300, 1.7665678007949568e-37),
        ] {
            assert_close(sign_test(worse, better), p);
        }
    }

    #[test]
    fn no_runs_say_nothing() {
        assert_eq!(wilson_interval(0.0, 0), [0.0, 1.0]);
        assert_eq!(sign_test(0, 0), 1.0);
    }
}
