# Follows a source. momentd lets decodebin pick only decoders that run on the CPU; raw video passes through.
decodebin name=momentd-decoder expose-all-streams=false caps="video/x-raw(ANY)"
! video/x-raw
# All but the ticks and the tracker's frames are dropped here, before any conversion.
! identity name=sampler
# Most decoders give one of these, which then passes through: only frames that have changed are converted.
! videoconvert
! video/x-raw,format={I420,NV12,RGBA}
! videoflip video-direction=auto
! appsink name=sink sync=false async=false max-buffers=1 enable-last-sample=false
