//! From a question to an answer: read it, scan the footage, ground the best windows, and say what was covered.

pub mod answer;
pub mod draft;
pub mod engine;
pub mod like;
pub mod merge;
pub mod question;
pub mod request;
pub mod subjects;
pub mod video;
