//! The built binary against real parts: GStreamer, ONNX Runtime, the encoder, Mosquitto and an RTSP server.
//!
//! `make test` installs what these need. Those in `footage` run only when `FOOTAGE` names the labelled footage.

mod cameras;
mod commands;
mod fleet;
mod footage;
mod imports;
mod mqtt;
mod support;
