# An MJPEG camera over HTTP. momentd sets `location`, `user-id` and `user-pw`, and reconnects by itself.
# An empty `proxy` overrides `http_proxy`, which it would otherwise use whatever `no_proxy` says.
souphttpsrc name=source is-live=true do-timestamp=true retries=0 timeout=0 iradio-mode=false proxy=""
! multipartdemux single-stream=true
