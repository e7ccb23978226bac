# An RTSP camera. momentd sets `location`, `user-id` and `user-pw`, and asks only for the tracks that it keeps.
# TCP, since lost UDP packets smear the picture; momentd sets `protocols` to UDP for a camera that sends nothing else.
# momentd has its own timers for a silent camera.
rtspsrc name=source protocols=tcp latency=300 timeout=0
! application/x-rtp,media=video
