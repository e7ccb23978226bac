# Follows a source on a Jetson. momentd lets decodebin pick only nvv4l2decoder, or for JPEG a decoder on the CPU.
decodebin name=momentd-decoder expose-all-streams=false caps="video/x-raw(ANY)"
! video/x-raw(ANY)
# All but the ticks and the tracker's frames are dropped here, while they are still in device memory.
! identity name=sampler
! nvvidconv name=nvconverter
# momentd adds the smallest size that pictures and zones need, so frames are scaled before they are copied out.
! capsfilter name=nvsize caps=video/x-raw,format=RGBA
! videoflip video-direction=auto
! appsink name=sink sync=false async=false max-buffers=1 enable-last-sample=false
