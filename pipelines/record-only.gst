# Follows a camera's second stream, which is kept and not decoded.
decodebin name=momentd-decoder caps="video/x-h264,parsed=true,alignment=au; video/x-h265,parsed=true,alignment=au"
! identity name=sampler
! appsink name=sink sync=false async=false max-buffers=1 drop=true enable-last-sample=false
