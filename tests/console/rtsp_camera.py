"""A live RTSP camera on loopback. The system's Python runs it, as that has GStreamer's bindings."""

import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

port, video = sys.argv[1:]
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f'( filesrc location="{video}" ! qtdemux ! pngdec ! imagefreeze is-live=true ! videoconvert'
    " ! video/x-raw,format=I420,framerate=4/1 ! x264enc tune=zerolatency key-int-max=4 threads=1"
    " ! rtph264pay name=pay0 )"
)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.get_mount_points().add_factory("/stream", factory)
server.attach(None)
GLib.MainLoop().run()
