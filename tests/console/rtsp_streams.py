"""An RTSP server on loopback for a JSON object of GStreamer descriptions. The system's Python runs it."""

import json
import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

port, streams = sys.argv[1:]
Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
for name, description in json.loads(streams).items():
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(f"( {description} )")
    server.get_mount_points().add_factory(f"/{name}", factory)
server.attach(None)
GLib.MainLoop().run()
