//! The built binary against real parts: GStreamer, ONNX Runtime, the encoder, Mosquitto and an RTSP server.
//!
//! `make test` installs what these need. Those in `footage` run only when `FOOTAGE` names the labelled footage.

mod cameras;
mod commands;
mod describe;
mod doctor;
mod evidence;
mod faults;
mod feedback;
mod fleet;
mod footage;
mod formats;
mod imports;
mod models;
mod mqtt;
mod rollout;
mod storage;
mod subjects;
mod support;
mod unattended;
mod watches;
