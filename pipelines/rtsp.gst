# An RTSP camera. momentd sets `location`, `user-id` and `user-pw`.
# TCP, since lost UDP packets smear the picture. momentd has its own timers for a silent camera.
rtspsrc name=source protocols=tcp latency=300
! application/x-rtp,media=video
