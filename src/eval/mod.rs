//! Scores predictions against labels in the QVHighlights layout.

mod labels;
mod metrics;

pub use labels::{Label, find_video, read_labels, read_predictions};
pub use metrics::{Prediction, Scores, score};
