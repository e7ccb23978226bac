# A file whose times GStreamer's demuxers would lose. momentd reads its video packets, and sets `caps`.
appsrc name=source format=time
