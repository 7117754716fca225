//! The colours of pictures and of the dashboard's waterfall.

pub type Rgb = [u8; 3];

/// Where there are no data. Neither map has a grey as dark.
pub const GAP: Rgb = [0x8c, 0x92, 0x9b];

/// A map from values to colours. Both can be read in grey, and with any common colour blindness.
#[derive(Clone, Copy, PartialEq)]
pub enum Map {
    /// From night blue to pale yellow. It brightens early, so that a weak signal stands out from the noise.
    Glow,
    /// From blue through white to red.
    Signed,
}

impl Map {
    /// `count` colours, from the least value to the greatest.
    pub fn colours(self, count: usize) -> Vec<Rgb> {
        let stops: &[u32] = match self {
            Self::Glow => &[0x0a1028, 0x2a2f86, 0x7440ab, 0xbd4a94, 0xee6b62, 0xfb9f3c, 0xfbd24f, 0xfffbd6],
            Self::Signed => &[0x0b2f6b, 0x2f72bd, 0x9cc4e6, 0xfafafa, 0xf4ac8e, 0xce4438, 0x6e0a1e],
        };
        let colour = |index: usize| {
            let at = index as f32 / (count - 1) as f32 * (stops.len() - 1) as f32;
            let below = (at as usize).min(stops.len() - 2);
            let [from, to] = [below, below + 1].map(|stop| stops[stop].to_be_bytes()).map(|[_, r, g, b]| [r, g, b]);
            blend(from, to, at - below as f32)
        };
        (0..count).map(colour).collect()
    }
}

pub fn blend(from: Rgb, to: Rgb, share: f32) -> Rgb {
    std::array::from_fn(|part| (f32::from(from[part]) * (1.0 - share) + f32::from(to[part]) * share).round() as u8)
}
