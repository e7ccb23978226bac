"""A mock of an ONVIF recorder that has two cameras and needs no login. `tests/e2e` has fussier ones."""

import re
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROFILES = {"1-main": 1920, "1-sub": 640, "2-main": 2560, "2-sub": 704}


def profile(token, width):
    return (
        f'<Profiles token="{token}"><Name>{token}</Name>'
        f"<VideoSourceConfiguration><SourceToken>{token[0]}</SourceToken></VideoSourceConfiguration>"
        "<VideoEncoderConfiguration><Encoding>H264</Encoding>"
        f"<Resolution><Width>{width}</Width><Height>{width * 9 // 16}</Height></Resolution>"
        "</VideoEncoderConfiguration></Profiles>"
    )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        action, token = re.search(r"Body><(\w+)(?:.*<ProfileToken>([^<]*))?", request).groups()
        fields = {
            "GetCapabilities": "<Media><XAddr>http://127.0.0.9/media</XAddr></Media>",
            "GetProfiles": "".join(profile(*one) for one in PROFILES.items()),
            "GetStreamUri": f"<Uri>rtsp://127.0.0.9:{self.server.rtsp_port}/stream?{token}</Uri>",
        }.get(action)
        reply = f"<{action}Response>{fields}</{action}Response>" if fields else "<Fault/>"
        self.send_response(200 if fields else 400)
        self.end_headers()
        self.wfile.write(f"<Envelope><Body>{reply}</Body></Envelope>".encode())

    def log_message(self, *_):
        pass


class OnvifRecorder(ThreadingHTTPServer):
    """It speaks HTTPS, with a certificate that it makes in `folder`."""

    def __init__(self, rtsp_port, folder, stack):
        super().__init__(("127.0.0.1", 0), Handler)
        self.rtsp_port, self.address = rtsp_port, f"https://127.0.0.1:{self.server_port}"
        make = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=nvr -keyout key -out pem"
        )
        subprocess.run(["openssl", *make.split()], cwd=folder, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "pem", folder / "key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        stack.enter_context(self)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        stack.callback(self.shutdown)
