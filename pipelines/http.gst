# An MJPEG camera over HTTP. momentd sets `location`, `user-id`, `user-pw` and `tls-database`, and reconnects by itself.
souphttpsrc name=source is-live=true do-timestamp=true retries=0 timeout=0 iradio-mode=false
! multipartdemux single-stream=true
