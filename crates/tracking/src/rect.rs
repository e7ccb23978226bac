//! Boxes.

use serde::{Deserialize, Serialize};

/// In pixels inside the tracker, and in shares of the picture outside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 4]", into = "[f32; 4]")]
pub struct Rect {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl From<[f32; 4]> for Rect {
    fn from([left, top, right, bottom]: [f32; 4]) -> Self {
        Self { left, top, right, bottom }
    }
}

impl From<Rect> for [f32; 4] {
    fn from(rect: Rect) -> Self {
        rect.sides()
    }
}

impl Rect {
    pub const WHOLE: Self = Self { left: 0.0, top: 0.0, right: 1.0, bottom: 1.0 };

    pub fn sides(self) -> [f32; 4] {
        [self.left, self.top, self.right, self.bottom]
    }

    pub fn width(self) -> f32 {
        (self.right - self.left).max(0.0)
    }

    pub fn height(self) -> f32 {
        (self.bottom - self.top).max(0.0)
    }

    pub fn area(self) -> f32 {
        self.width() * self.height()
    }

    /// The side of a square of the same area.
    pub fn size(self) -> f32 {
        self.area().sqrt().max(1e-4)
    }

    pub fn centre(self) -> [f32; 2] {
        [(self.left + self.right) / 2.0, (self.top + self.bottom) / 2.0]
    }

    pub fn shifted(self, [x, y]: [f32; 2]) -> Self {
        [self.left + x, self.top + y, self.right + x, self.bottom + y].into()
    }

    pub fn scaled(self, [x, y]: [f32; 2]) -> Self {
        [self.left * x, self.top * y, self.right * x, self.bottom * y].into()
    }

    pub fn grown(self, by: f32) -> Self {
        [self.left - by, self.top - by, self.right + by, self.bottom + by].into()
    }

    pub fn union(self, other: Self) -> Self {
        let (left, top) = (self.left.min(other.left), self.top.min(other.top));
        Self { left, top, right: self.right.max(other.right), bottom: self.bottom.max(other.bottom) }
    }

    /// It has no area if they do not meet.
    pub fn clipped(self, to: Self) -> Self {
        let (left, top) = (self.left.max(to.left), self.top.max(to.top));
        Self { left, top, right: self.right.min(to.right), bottom: self.bottom.min(to.bottom) }
    }

    /// The share of this box that lies in `other`.
    pub fn share_in(self, other: Self) -> f32 {
        self.clipped(other).area() / self.area().max(1e-9)
    }

    /// Whether all of it is at least `margin` from the picture's edge.
    pub fn is_clear_of_edge(self, margin: f32) -> bool {
        self.share_in(Self::WHOLE.grown(-margin)) >= 1.0
    }

    pub fn iou(self, other: Self) -> f32 {
        let shared = self.clipped(other).area();
        shared / (self.area() + other.area() - shared).max(1e-9)
    }

    /// Between their centres.
    pub fn distance(self, other: Self) -> f32 {
        let ([x, y], [to_x, to_y]) = (self.centre(), other.centre());
        (x - to_x).hypot(y - to_y)
    }

    /// Between their nearest sides.
    pub fn gap(self, other: Self) -> f32 {
        let shared = self.clipped(other);
        (shared.left - shared.right).max(0.0).hypot((shared.top - shared.bottom).max(0.0))
    }

    /// `share` of the way to `other`.
    pub fn towards(self, other: Self, share: f32) -> Self {
        let (from, to) = (self.sides(), other.sides());
        std::array::from_fn(|side| from[side] + share * (to[side] - from[side])).into()
    }
}
