"""A live RTSP camera on loopback. The system's Python runs it, as that has GStreamer's bindings."""

import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

# It shows a video's first picture, or black if it is given none.
port, *video = sys.argv[1:]
source = f'filesrc location="{video[0]}" ! qtdemux ! pngdec' if video else "videotestsrc pattern=black"
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f"( {source} ! imagefreeze is-live=true ! videoconvert"
    " ! video/x-raw,format=I420,framerate=4/1 ! x264enc tune=zerolatency key-int-max=4 threads=1"
    " ! rtph264pay name=pay0 )"
)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.get_mount_points().add_factory("/stream", factory)
server.attach(None)
GLib.MainLoop().run()
