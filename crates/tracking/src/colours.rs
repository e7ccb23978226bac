//! The colours that a subject shows, by their everyday names.

pub const COLOURS: [&str; 11] =
    ["black", "grey", "white", "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown"];

/// Each colour's share of a subject's upper half, and of its lower half. Only the subject's own pixels count.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Palette(pub [[f32; COLOURS.len()]; 2]);

/// The place in [`COLOURS`] of a pixel's colour. Surveillance cameras give weak colours, so little is needed.
fn name([y, u, v]: [f32; 3]) -> usize {
    let (y, u, v) = (1.164 * (y - 16.0), u - 128.0, v - 128.0);
    let [r, g, b] = [y + 1.596 * v, y - 0.392 * u - 0.813 * v, y + 2.017 * u].map(|x| x.clamp(0.0, 255.0));
    let (value, chroma) = (r.max(g).max(b), r.max(g).max(b) - r.min(g).min(b));
    if chroma < 16.0 + 0.12 * value {
        return usize::from(value >= 70.0) + usize::from(value >= 175.0);
    }
    let hue = (3_f32.sqrt() * (g - b)).atan2(2.0 * r - g - b).to_degrees().rem_euclid(360.0);
    let pale = chroma < 0.4 * value && value > 150.0;
    match hue as u32 {
        15..45 if value < 170.0 || pale => 10,
        15..45 => 4,
        45..70 => 5,
        70..175 => 6,
        175..260 => 7,
        260..315 => 8,
        _ if pale => 9,
        _ => 3,
    }
}

impl Palette {
    /// From pixels in YUV, each with whether it lies in the lower half.
    pub(crate) fn of(pixels: impl Iterator<Item = ([f32; 3], bool)>) -> Self {
        let mut halves = Self::default().0;
        pixels.for_each(|(pixel, lower)| halves[usize::from(lower)][name(pixel)] += 1.0);
        Self(halves.map(|half| {
            let total = half.iter().sum::<f32>().max(1.0);
            half.map(|count| count / total)
        }))
    }

    /// Under infrared it is not, and all its shares are zero: there, even a black coat may be white.
    pub fn is_known(&self) -> bool {
        self.0.as_flattened().iter().sum::<f32>() > 1.0
    }

    /// From 0, for no colour in common, to 1.
    pub fn likeness(&self, other: &Self) -> f32 {
        let pairs = self.0.as_flattened().iter().zip(other.0.as_flattened());
        pairs.map(|(a, b)| (a * b).sqrt()).sum::<f32>() / 2.0
    }

    /// Moves `share` of the way to `other`.
    pub fn blend(&mut self, other: &Self, share: f32) {
        let pairs = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        pairs.for_each(|(own, other)| *own += share * (other - *own));
    }
}
