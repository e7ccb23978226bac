# A USB or other V4L2 camera, raw or compressed. momentd sets `device`.
v4l2src name=source
