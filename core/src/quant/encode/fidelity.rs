//! How close stored values are to the real ones.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fidelity {
    pub count: u64,
    /// The sums of the squares of the values and of their errors.
    pub signal: f64,
    pub noise: f64,
    pub max_error: f32,
    /// Values that lie beyond the range.
    pub clipped: u64,
    /// NaN and infinite values. If there are any, the other figures mean nothing.
    pub non_finite: u64,
}

impl Fidelity {
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.signal += other.signal;
        self.noise += other.noise;
        self.max_error = self.max_error.max(other.max_error);
        self.clipped += other.clipped;
        self.non_finite += other.non_finite;
    }

    /// None when every value is exact.
    pub fn sqnr_db(&self) -> Option<f64> {
        (self.noise > 0.0).then(|| 10.0 * (self.signal / self.noise).log10())
    }

    /// The squared error over the squared values.
    pub fn noise_share(&self) -> f64 {
        if self.signal > 0.0 { self.noise / self.signal } else { 0.0 }
    }

    pub fn clipped_share(&self) -> f64 {
        self.clipped as f64 / self.count.max(1) as f64
    }
}
