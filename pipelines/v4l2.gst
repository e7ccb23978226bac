# A USB or other V4L2 camera, raw or compressed. momentd sets `device`.
v4l2src name=source
# v4l2src takes the smallest mode that is as large as the first of these. Unguided, it takes the largest, up to 4K.
# Compressed modes come first, as USB carries large raw ones at only a few frames a second.
! capsfilter caps="image/jpeg,width=1920,height=1080,framerate=30/1; image/jpeg; video/x-h264; video/x-h265; video/x-raw; video/mpeg; video/mpegts; video/x-vp8; video/x-vp9; video/x-dv"
